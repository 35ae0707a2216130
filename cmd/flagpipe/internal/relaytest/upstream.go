// Package relaytest holds what the tests of the command and of its server share.
package relaytest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/flagtest"
)

// SDKKey is the key that [NewUpstream] accepts.
const SDKKey = "sdk-secret-key"

// NewUpstream starts a server that accepts [SDKKey], and whose flag a is 1.
func NewUpstream(t *testing.T) *flagtest.Server {
	server, err := flagtest.NewServer(SDKKey)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	server.SetFlag("a", []byte("1"))
	return server
}

// KeyOf returns a key of the named environment. It is long enough for /status to show its end.
func KeyOf(name string) string { return "sdk-secret-0000-1111-2222-" + name }

// An Account is an upstream with several environments, in each of which the flag a is its name.
// It never answers the key of "slow", and accepts every event.
type Account struct {
	*httptest.Server
	servers map[string]*flagtest.Server // by key

	mu       sync.Mutex
	requests []string // "METHOD /path key"
}

// NewAccount starts an account with the named environments, each under [KeyOf] its name.
func NewAccount(t *testing.T, names ...string) *Account {
	a := &Account{servers: map[string]*flagtest.Server{}}
	a.Server = httptest.NewServer(a)
	t.Cleanup(a.Close)
	for _, name := range names {
		a.Add(t, name, KeyOf(name))
	}
	return a
}

// Add adds an environment.
func (a *Account) Add(t *testing.T, name, key string) *flagtest.Server {
	server := flagtest.NewInMemoryServer(key)
	t.Cleanup(server.Close)
	server.SetFlag("a", fmt.Appendf(nil, "%q", name))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.servers[key] = server
	return server
}

func (a *Account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Authorization")
	a.mu.Lock()
	a.requests = append(a.requests, r.Method+" "+r.URL.Path+" "+key)
	server := a.servers[key]
	a.mu.Unlock()
	switch {
	case r.Method == http.MethodPost:
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusAccepted)
	case key == KeyOf("slow"):
		<-r.Context().Done()
	case server == nil:
		w.WriteHeader(http.StatusUnauthorized)
	default:
		server.ServeHTTP(w, r)
	}
}

// Seen returns the requests so far, a line for each.
func (a *Account) Seen() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Join(a.requests, "\n")
}

// Upstream returns the server of a named environment.
func (a *Account) Upstream(name string) *flagtest.Server {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.servers[KeyOf(name)]
}

// Fail makes every environment answer new requests with 503.
func (a *Account) Fail() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, server := range a.servers {
		server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	}
}
