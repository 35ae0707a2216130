package flagtest

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// heartbeatEvery is as often as LaunchDarkly's servers beat.
const heartbeatEvery = 3 * time.Minute

// A client is a request that stays open: a stream, or one that hangs.
type client struct {
	route     Route
	streaming bool
	unsent    []byte // guarded by the server's mutex
	wake      chan struct{}
	dropped   chan struct{}
}

// ServeHTTP serves the four routes.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body, c := s.answer(w.Header(), r)
	if c != nil {
		s.hold(w, r, c)
		return
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) //nolint:gosec // the server's own JSON, sent as such
}

// answer decides under one lock, so that a stream misses no change between its
// first transfer and its subscription.
func (s *Server) answer(header http.Header, r *http.Request) (status int, body []byte, c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	route := Route(r.URL.Path)
	s.requests = append(s.requests, Request{Time: time.Now(), Route: route, Query: r.URL.Query(), Header: r.Header.Clone()})
	switch {
	case !slices.Contains(routes, route):
		return http.StatusNotFound, nil, nil
	case r.Method != http.MethodGet:
		return http.StatusMethodNotAllowed, nil, nil
	case r.Header.Get("Authorization") != s.key:
		return http.StatusUnauthorized, nil, nil
	}

	o := s.takeOverride(route)
	header.Set("X-LD-EnvID", EnvironmentID)
	maps.Copy(header, o.Header)
	switch basis := r.URL.Query().Get("basis"); {
	case o.Hang:
		return 0, nil, s.admit(route, nil)
	case o.Status != 0 && o.Status != http.StatusOK:
		return o.Status, nil, nil
	case route == Stream:
		return 0, nil, s.admit(route, s.data.since(basis))
	case route == FDv1Stream:
		return 0, nil, s.admit(route, []event{{"put", `{"path":"/","data":` + s.data.fdv1Body() + "}"}})
	case route == Poll:
		body = pollOf(s.data.since(basis))
	default:
		body = []byte(s.data.fdv1Body())
	}

	etag := strconv.Quote(s.data.state())
	header.Set("ETag", etag)
	if r.Header.Get("If-None-Match") == etag {
		return http.StatusNotModified, nil, nil
	}
	header.Set("Content-Type", "application/json")
	return http.StatusOK, body, nil
}

// admit registers a stream that starts with events or, with none, a request that hangs.
func (s *Server) admit(route Route, events []event) *client {
	c := &client{route: route, streaming: events != nil, wake: make(chan struct{}, 1), dropped: make(chan struct{})}
	s.clients[c] = struct{}{}
	c.enqueue(streamOf(events))
	return c
}

func (s *Server) broadcast(route Route, text []byte) {
	for c := range s.clients {
		if c.route == route {
			c.enqueue(text)
		}
	}
}

func (c *client) enqueue(text []byte) {
	if !c.streaming {
		return
	}
	c.unsent = append(c.unsent, text...)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (s *Server) hold(w http.ResponseWriter, r *http.Request, c *client) {
	defer s.locked(func() { delete(s.clients, c) })
	w.Header().Set("Content-Type", "text/event-stream")
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()
	for {
		select {
		case <-r.Context().Done():
			return
		case <-c.dropped:
			panic(http.ErrAbortHandler) // net/http's way to break a connection off
		case <-heartbeat.C:
			s.locked(func() { c.enqueue([]byte(":\n")) })
		case <-c.wake:
			var text []byte
			s.locked(func() { text, c.unsent = c.unsent, nil })
			if _, err := w.Write(text); err != nil || http.NewResponseController(w).Flush() != nil {
				return
			}
		}
	}
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}
