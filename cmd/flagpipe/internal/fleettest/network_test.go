package fleettest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
)

// A host is a server on the fleet's network. Requests reach its handler directly, which
// is many times quicker than HTTP over pipes.
type host struct {
	mu      sync.Mutex
	handler http.Handler // nil while it refuses connections
	open    map[*exchange]struct{}
}

func (h *host) serve(handler http.Handler) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handler = handler
}

// sever breaks the open connections. If silently, they stay open and carry nothing more.
func (h *host) sever(silently bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for e := range h.open {
		e.change(func() { e.severed, e.ended = true, e.ended || !silently })
	}
}

func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	handler := h.handler
	h.mu.Unlock()
	if handler == nil {
		panic(http.ErrAbortHandler)
	}
	handler.ServeHTTP(w, r)
}

func (h *host) RoundTrip(r *http.Request) (*http.Response, error) {
	h.mu.Lock()
	handler := h.handler
	if handler == nil {
		h.mu.Unlock()
		return nil, errors.New("connection refused")
	}
	ctx, cancel := context.WithCancel(r.Context())
	e := &exchange{ctx: ctx, cancel: cancel, header: http.Header{}, answered: make(chan int, 1), wake: make(chan struct{}, 1)}
	if h.open == nil {
		h.open = map[*exchange]struct{}{}
	}
	h.open[e] = struct{}{}
	h.mu.Unlock()

	go func() {
		handler.ServeHTTP(e, r.WithContext(ctx))
		e.WriteHeader(http.StatusOK)
		e.change(func() { e.ended = e.ended || !e.severed })
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.open, e)
	}()
	select {
	case status := <-e.answered:
		return &http.Response{StatusCode: status, Header: e.sent, Body: e, Request: r}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// An exchange is one request's response writer, and its body.
type exchange struct {
	ctx          context.Context
	cancel       context.CancelFunc
	header, sent http.Header
	answered     chan int
	wake         chan struct{}

	mu             sync.Mutex
	unread         bytes.Buffer
	severed, ended bool
}

func (e *exchange) Header() http.Header { return e.header }
func (e *exchange) Flush()              { e.WriteHeader(http.StatusOK) }

func (e *exchange) WriteHeader(status int) {
	if e.sent == nil {
		e.sent = e.header.Clone()
		e.answered <- status
	}
}

func (e *exchange) Write(p []byte) (int, error) {
	e.WriteHeader(http.StatusOK)
	e.change(func() {
		if !e.severed {
			e.unread.Write(p)
		}
	})
	return len(p), nil
}

func (e *exchange) change(f func()) {
	e.mu.Lock()
	f()
	e.mu.Unlock()
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *exchange) Read(p []byte) (int, error) {
	for {
		e.mu.Lock()
		n, _ := e.unread.Read(p)
		severed, ended := e.severed, e.ended
		e.mu.Unlock()
		switch {
		case n > 0:
			return n, nil
		case ended && severed:
			return 0, io.ErrUnexpectedEOF
		case ended:
			return 0, io.EOF
		}
		select {
		case <-e.wake:
		case <-e.ctx.Done():
			return 0, context.Cause(e.ctx)
		}
	}
}

func (e *exchange) Close() error {
	e.cancel()
	return nil
}

// A route picks the host of each request, as a balancer does.
type route func(*http.Request) *host

func (pick route) RoundTrip(r *http.Request) (*http.Response, error) { return pick(r).RoundTrip(r) }
