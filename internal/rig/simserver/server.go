// Package simserver is an in-memory flag delivery server for tests in fake time.
// It has one flag, and can be told to misbehave on each request. It writes the
// wire formats by itself, so that it shares no mistake with package protocol.
package simserver

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// The routes.
const (
	Stream     = "/sdk/stream"
	Poll       = "/sdk/poll"
	FDv1Stream = "/all"
	FDv1Poll   = "/sdk/latest-all"
)

const (
	// URL is the base URL to use with [Server.Client].
	URL = "http://127.0.0.1:1"
	// Flag is the key of the one flag. Its version is the server's.
	Flag = "flag"
	// Forever is a delay that never ends.
	Forever time.Duration = math.MaxInt64
)

// A Request is one that the server received.
type Request struct {
	At                      time.Time
	Route, Basis, Key, ETag string
}

// A Reply says how to answer. The zero value serves the data, and on a stream every change.
type Reply struct {
	// Delay comes before the headers.
	Delay time.Duration
	// Refuse fails the connection.
	Refuse bool
	// Status, unless zero, is sent instead of the data.
	Status int
	Header http.Header
	// Transfer is how long the first payload takes, arriving steadily.
	Transfer time.Duration
	// Instead is done in place of the first payload, and After on a stream after it.
	Instead, After Fault
	// TTL is that of a Goodbye, in seconds.
	TTL string
}

// A Server is safe for concurrent use.
type Server struct {
	mu       sync.Mutex
	reply    func(Request) Reply
	version  int
	requests []Request
	streams  map[*body]struct{}
}

// New returns a healthy server at version 1.
func New() *Server {
	return &Server{version: 1, streams: map[*body]struct{}{}, reply: func(Request) Reply { return Reply{} }}
}

// Client returns a client whose every request reaches s.
func (s *Server) Client() *http.Client { return &http.Client{Transport: s} }

// Answer sets how new requests are answered.
func (s *Server) Answer(reply func(Request) Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reply = reply
}

// Change raises the flag's version, and returns it.
func (s *Server) Change() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	for b := range s.streams {
		b.wakeUp()
	}
	return s.version
}

// Disturb makes each open stream that is healthy misbehave from now on.
func (s *Server) Disturb(fault Fault, ttl string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for b := range s.streams {
		if b.fault == NoFault {
			b.fault, b.ttl = fault, ttl
			b.wakeUp()
		}
	}
}

// Requests returns every request so far, in order.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// RoundTrip implements [http.RoundTripper].
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	req := Request{
		At: time.Now(), Route: r.URL.Path, Basis: r.URL.Query().Get("basis"),
		Key: r.Header.Get("Authorization"), ETag: r.Header.Get("If-None-Match"),
	}
	s.mu.Lock()
	s.requests = append(s.requests, req)
	reply := s.reply(req)
	s.mu.Unlock()

	b := &body{server: s, ctx: r.Context(), route: req.Route, wake: make(chan struct{}, 1), ttl: reply.TTL}
	if err := b.sleep(reply.Delay, nil); err != nil {
		return nil, err
	}
	if reply.Refuse {
		return nil, errors.New("connection refused")
	}
	resp := &http.Response{StatusCode: reply.Status, Header: reply.Header.Clone(), Body: http.NoBody, Request: r}
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	if reply.Status != 0 {
		return resp, nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	resp.StatusCode, resp.Body, b.sent, b.fault = http.StatusOK, b, s.version, reply.Instead
	if reply.Instead == NoFault {
		b.fault = reply.After
		b.pace(payload(req.Route, req.Basis, s.version), reply.Transfer)
		resp.Header.Set("ETag", strconv.Quote(strconv.Itoa(s.version)))
	}
	if b.streams() {
		resp.Header.Set("Content-Type", "text/event-stream")
		s.streams[b] = struct{}{}
	}
	return resp, nil
}

// Directive returns the headers that order a fallback for ttl seconds.
func Directive(ttl string) http.Header {
	return http.Header{"X-Ld-Fd-Fallback": {"true"}, "X-Ld-Fd-Fallback-Ttl": {ttl}}
}
