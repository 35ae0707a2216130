// Package flagtest is a flag delivery server for tests and demos.
//
// A [Server] holds flags and segments, and serves them over FDv2 and FDv1, by
// stream and by poll. It can be told to change them, to order a fallback, and
// to fail in the ways that real servers do. It does not import package testing.
package flagtest

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/pipenet"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A Route is the path of one of the server's endpoints.
type Route string

// The routes.
const (
	Stream     Route = "/sdk/stream"
	Poll       Route = "/sdk/poll"
	FDv1Stream Route = "/all"
	FDv1Poll   Route = "/sdk/latest-all"
)

var routes = []Route{Stream, Poll, FDv1Stream, FDv1Poll}

// EnvironmentID is what the server sends in the X-LD-EnvID header. A pipeline that
// sees it lets Refresh ask again at once.
const EnvironmentID = "flagtest"

// A Request is one that the server received.
type Request struct {
	Time   time.Time
	Route  Route
	Query  url.Values
	Header http.Header
}

// A Server is a flag delivery server on a loopback port, or in memory. It is also
// an [http.Handler], to be put behind TLS or a proxy. Its methods are safe for
// concurrent use.
type Server struct {
	key    string
	url    string
	client *http.Client
	server *http.Server
	served chan struct{}

	mu        sync.Mutex
	data      dataset
	overrides map[Route]*Override
	clients   map[*client]struct{}
	requests  []Request
}

// NewServer starts a server, with no flags, that accepts sdkKey. Close it when done.
func NewServer(sdkKey string) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("flagtest: %w", err)
	}
	return serve(sdkKey, listener, "http://"+listener.Addr().String(), &http.Transport{}), nil
}

// NewInMemoryServer is like [NewServer], but opens no socket, so it works under
// testing/synctest. Create it inside the bubble. Only [Server.Client] reaches it.
func NewInMemoryServer(sdkKey string) *Server {
	listener := pipenet.Listen()
	return serve(sdkKey, listener, pipenet.URL, &http.Transport{DialContext: listener.Dial})
}

func serve(sdkKey string, listener net.Listener, baseURL string, transport *http.Transport) *Server {
	s := &Server{
		key:       sdkKey,
		url:       baseURL,
		client:    &http.Client{Transport: transport},
		served:    make(chan struct{}),
		data:      dataset{epoch: rand.Text()[:8], items: map[pipeline.ItemID]pipeline.Item{}},
		overrides: map[Route]*Override{},
		clients:   map[*client]struct{}{},
	}
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		defer close(s.served)
		_ = s.server.Serve(listener) // returns when closed
	}()
	return s
}

// URL returns the base URL, for streaming and polling alike.
func (s *Server) URL() string { return s.url }

// Client returns an HTTP client that reaches the server at [Server.URL].
func (s *Server) Client() *http.Client { return s.client }

// Close stops the server and drops its connections.
func (s *Server) Close() {
	_ = s.server.Close()
	s.Drop()
	<-s.served
}

// Requests returns every request so far, in order.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Streams counts the streams that are open.
func (s *Server) Streams() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		if c.streaming {
			n++
		}
	}
	return n
}
