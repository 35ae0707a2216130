package http_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	none     = `{"event":"server-intent","data":{"payloads":[{"intentCode":"none"}]}}`
	fdv1Body = `{"flags":{}}`
)

func transfer(state string) string {
	return `{"event":"server-intent","data":{"payloads":[{"intentCode":"xfer-full"}]}},` +
		`{"event":"payload-transferred","data":{"state":"` + state + `","version":1}}`
}

func events(list string) string { return `{"events":[` + list + `]}` }

// A reply's zero status is 200, and a negative one drops the connection.
type reply struct {
	status          int
	etag, ttl, body string
}

// A server gives its replies in turn, and notes each request's time, basis and validator.
type server struct {
	config   poll.Config
	mu       sync.Mutex
	requests []string
}

func serve(t *testing.T, replies ...reply) *server {
	s, began := &server{}, time.Now()
	client := testkit.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		next := replies[len(s.requests)]
		s.requests = append(s.requests, fmt.Sprintf("%v,%s,%s",
			time.Since(began).Truncate(time.Second), r.URL.Query().Get("basis"), r.Header.Get("If-None-Match")))
		if next.status < 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("ETag", next.etag)
		if next.ttl != "" {
			w.Header().Set("X-LD-FD-Fallback", "true")
			w.Header().Set("X-LD-FD-Fallback-TTL", next.ttl)
		}
		w.WriteHeader(max(next.status, http.StatusOK))
		_, _ = io.WriteString(w, next.body)
	}))
	s.config = poll.Config{Endpoint: transport.Endpoint{URL: testkit.PipeURL, SDKKey: "key", Client: client}}
	return s
}

func (s *server) start(t *testing.T, create func(poll.Config) (pipeline.Source, error), basis string) *testkit.Attempt {
	source, err := create(s.config)
	require.NoError(t, err)
	a := testkit.Start(t, source, basis)
	a.Patience = time.Hour
	return a
}

func requireData(t *testing.T, a *testkit.Attempt, want ...string) {
	t.Helper()
	for _, set := range want {
		require.Equal(t, set, testkit.Describe(a.Next().Data))
	}
}

func TestEachPollSendsTheLatestSelectorAndValidator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t,
			reply{etag: `W/"1"`, body: events(transfer("s1"))}, reply{status: 304},
			reply{etag: "unquoted", body: events(none)}, reply{body: events(transfer("s2"))}, reply{status: 304})
		requireData(t, s.start(t, poll.New, "s0"), "full @s1", "none", "none", "full @s2", "none")
		assert.Equal(t, []string{"0s,s0,", `30s,s1,W/"1"`, `1m0s,s1,W/"1"`, "1m30s,s1,unquoted", "2m0s,s2,"}, s.requests)
	})
}

func TestAValidatorEndsWithItsAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, reply{etag: `"1"`, body: fdv1Body}, reply{etag: `"2"`, body: "<html>"}, reply{status: 304})
		s.config.Interval = 5 * time.Second
		source, err := poll.NewFDv1(s.config)
		require.NoError(t, err)
		first := testkit.Start(t, source, "")
		requireData(t, first, "full")
		require.ErrorIs(t, first.End(), pipeline.ErrInvalidData)

		require.ErrorContains(t, testkit.Start(t, source, "").End(), "a 304 answered a request for everything")
		assert.Equal(t, []string{"0s,,", `5s,,"1"`, "5s,,"}, s.requests)
	})
}

func TestAValidatorIsKeptOnlyWithData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, reply{etag: `"1"`, body: events(`{"event":"goodbye","data":{"protocolFallbackTTL":5}}`), ttl: "9"}, reply{body: events(transfer("s1"))})
		a := s.start(t, poll.New, "")
		assert.Equal(t, pipeline.Result{Fallback: &pipeline.Directive{TTL: 5 * time.Second}}, a.Next(), "a goodbye's TTL wins over the header's")
		requireData(t, a, "full @s1")
		assert.Equal(t, "30s,,", s.requests[1])
	})
}

func TestOneQuickRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, status := range []int{-1, 502} {
			s := serve(t, reply{status: status}, reply{body: fdv1Body})
			a := s.start(t, poll.NewFDv1, "")
			requireData(t, a, "full")
			assert.Equal(t, []string{"0s,,", "0s,,"}, s.requests)
			a.Stop()
		}
		r := serve(t, reply{status: 504}, reply{status: 503, ttl: "7"}).start(t, poll.New, "").Next()
		assert.Equal(t, &pipeline.Directive{TTL: 7 * time.Second}, r.Fallback, "the last response is kept")
		require.ErrorContains(t, r.Err, "HTTP 503")
	})
}

func TestA304MayCarryADirective(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := serve(t, reply{status: 304, ttl: "7"}).start(t, poll.New, "s1").Next()
		assert.Equal(t, pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.None}, Fallback: &pipeline.Directive{TTL: 7 * time.Second}}, r)
	})
}

func TestAServersErrorBesideDataIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := serve(t, reply{body: events(`{"event":"error","data":{"reason":"two\nlines"}},` + transfer("s1"))}).start(t, poll.New, "")
		requireData(t, a, "full @s1")
		assert.Len(t, a.Logs.With(`reason="two\nlines"`), 1)
	})
}

func TestTimeoutCoversABodyThatTrickles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := testkit.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, " ")
				_ = http.NewResponseController(w).Flush()
				select {
				case <-time.After(time.Second):
				case <-r.Context().Done():
				}
			}
		}))
		source, err := poll.New(poll.Config{Endpoint: transport.Endpoint{URL: testkit.PipeURL, SDKKey: "key", Client: client}, Timeout: 7 * time.Second})
		require.NoError(t, err)
		began := time.Now()
		require.ErrorIs(t, testkit.Start(t, source, "").End(), os.ErrDeadlineExceeded)
		assert.Equal(t, 7*time.Second, time.Since(began))
	})
}

func TestNegativeDurationsAreRefused(t *testing.T) {
	for _, cfg := range []poll.Config{{Interval: -1}, {Timeout: -1}} {
		_, err := poll.New(cfg)
		assert.ErrorContains(t, err, "negative")
	}
}
