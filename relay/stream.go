package relay

import (
	"net/http"
	"sync/atomic"
	"time"
)

// A stream is an open request. It has no queue: when woken, it sends whatever
// leads from its client's state to the latest, so one that lags holds nothing.
type stream struct {
	key   keyHash
	wake  chan struct{}
	ended atomic.Bool
}

func (s *stream) notify() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// end lets a transfer that is under way finish first.
func (s *stream) end() {
	s.ended.Store(true)
	s.notify()
}

func (h *Handler) serveStream(f format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// It joins before it reads the keys or the data, so that it misses no change to either.
		s := &stream{key: keyOf(r), wake: make(chan struct{}, 1)}
		if why, ok := h.streams.join(s); !ok {
			h.refuse(w, r, why)
			return
		}
		defer h.streams.leave(s)
		if at, ok := h.open(w, r, s, f); ok {
			h.follow(w, r, s, f, at)
			setWriteDeadline(w, time.Now().Add(writeTimeout)) // for the end of the response
		}
	}
}

// A cursor is where an open stream's client is.
type cursor struct {
	state           int
	knownTombstones bool
}

// open sends the headers and the first transfer.
func (h *Handler) open(w http.ResponseWriter, r *http.Request, s *stream, f format) (cursor, bool) {
	if !h.keys.Load().accepts(s.key) {
		h.refuse(w, r, wrongKey)
		return cursor{}, false
	}
	var basis selector
	if f == fdv2Stream {
		basis = basisOf(r)
	}
	v, p := h.admit(w, r, basis)
	if v == nil {
		return cursor{}, false
	}
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method == http.MethodHead {
		return cursor{}, false
	}
	d := v.state.transfer(f, p)
	at := cursor{state: v.state.number, knownTombstones: d.full}
	return at, h.send(w, r, nil, d.plain(), d.full) == nil
}

func (h *Handler) follow(w http.ResponseWriter, r *http.Request, s *stream, f format, at cursor) {
	gone := r.Context().Done()
	for {
		select {
		case <-gone:
			return
		case <-s.wake:
		}
		v := h.view.Load()
		if v == nil || s.ended.Load() {
			return
		}
		var parts [][]byte
		var full bool
		if behind := v.state.number - at.state; behind > 0 {
			d := v.state.transfer(f, position{behind: behind, knownTombstones: at.knownTombstones})
			parts, full = d.plain(), d.full
			at = cursor{state: v.state.number, knownTombstones: at.knownTombstones || full}
		}
		if h.send(w, r, v.comment, parts, full) != nil {
			return
		}
	}
}
