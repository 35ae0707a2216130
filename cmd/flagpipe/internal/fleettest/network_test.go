package fleettest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A host is a server on the fleet's network. Requests reach its handler directly, which
// is many times quicker than HTTP over pipes.
type host struct {
	clock clock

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

// answer delays each write by what lag then gives, and has its dates read by the client's clock.
func (h *host) answer(r *http.Request, client *clock, lag func() time.Duration) (*http.Response, error) {
	h.mu.Lock()
	handler := h.handler
	if handler == nil {
		h.mu.Unlock()
		return nil, errors.New("connection refused")
	}
	ctx, cancel := context.WithCancel(r.Context())
	e := &exchange{ctx: ctx, cancel: cancel, lag: lag, ahead: h.clock.aheadOf(client), header: http.Header{}, answered: make(chan struct{}), wake: make(chan struct{}, 1)}
	if h.open == nil {
		h.open = map[*exchange]struct{}{}
	}
	h.open[e] = struct{}{}
	h.mu.Unlock()

	r = r.Clone(ctx)
	r.Header.Del("Accept-Encoding") // gzip would take much of the test's time
	go func() {
		handler.ServeHTTP(e, r)
		e.WriteHeader(http.StatusOK)
		e.change(func() { e.ended = e.ended || !e.severed })
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.open, e)
	}()
	select {
	case <-e.answered:
	case <-ctx.Done():
	}
	if err := cmp.Or(ctx.Err(), e.await(time.Now().Add(lag()))); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: e.status, Header: e.sent, Body: e, Request: r}, nil
}

// An exchange is one request's response writer, and its body.
type exchange struct {
	ctx          context.Context
	cancel       context.CancelFunc
	lag          func() time.Duration
	ahead        time.Duration // the server's clock, of the client's
	status       int
	header, sent http.Header
	answered     chan struct{}
	wake         chan struct{}

	mu             sync.Mutex
	unread         []packet
	severed, ended bool
}

// A packet is one write on its way.
type packet struct {
	data []byte
	due  time.Time
}

func (e *exchange) Header() http.Header { return e.header }
func (e *exchange) Flush()              { e.WriteHeader(http.StatusOK) }

func (e *exchange) WriteHeader(status int) {
	if e.sent == nil {
		e.status, e.sent = status, e.header.Clone()
		if report := e.sent.Get(reportHeader); report != "" {
			e.sent.Set(reportHeader, string(shiftRecords([]byte(report), e.ahead)))
		}
		close(e.answered)
	}
}

func (e *exchange) Write(p []byte) (int, error) {
	e.WriteHeader(http.StatusOK)
	e.change(func() {
		if !e.severed {
			e.unread = append(e.unread, packet{shiftRecords(p, e.ahead), time.Now().Add(e.lag())})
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
		unread, severed, ended := e.unread, e.severed, e.ended
		e.mu.Unlock()
		switch {
		case len(unread) > 0:
			if err := e.await(unread[0].due); err != nil {
				return 0, err
			}
			return e.take(p), nil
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

func (e *exchange) take(p []byte) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	first := &e.unread[0]
	n := copy(p, first.data)
	if first.data = first.data[n:]; len(first.data) == 0 {
		e.unread = e.unread[1:]
	}
	return n
}

// drain returns all that has been written, without waiting.
func (e *exchange) drain() (data []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.unread {
		data = append(data, p.data...)
	}
	e.unread = nil
	return data
}

func (e *exchange) await(due time.Time) error {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-e.ctx.Done():
		}
	}
	return context.Cause(e.ctx)
}

func (e *exchange) Close() error {
	e.cancel()
	return nil
}

// A link is one machine's way to the network.
type link struct {
	clock *clock
	// route picks the host of each request, as a balancer does.
	route func(*http.Request) *host
	lag   atomic.Int64
}

func (l *link) setLag(d time.Duration) { l.lag.Store(int64(d)) }

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	return l.route(r).answer(r, l.clock, func() time.Duration { return time.Duration(l.lag.Load()) })
}

// ServeHTTP carries the requests of a client that insists on dialling.
func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resp, err := l.RoundTrip(r)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer func() { _ = resp.Body.Close() }()
	body, _ := io.ReadAll(resp.Body) // the client sees a body that is cut short
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	_, _ = w.Write(body)
}
