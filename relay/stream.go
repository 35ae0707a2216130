package relay

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
)

// A stream is an open request. It has no queue: when woken, it sends whatever
// leads from its client's state to the latest, so one that lags holds nothing.
type stream struct {
	key   keyHash
	wake  chan struct{}
	ended atomic.Bool

	// Only the request's goroutine touches these.
	sender
	format       format
	stateNumber  int
	knownHistory bool
	// isFlagpipe holds for a client that needs no announcement of a lifting.
	isFlagpipe bool
}

func (h *Handler) serveStream(f format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// It joins before it reads the keys or the data, so that it misses no change to either.
		s := &stream{
			key: keyOf(r), wake: make(chan struct{}, 1), sender: sender{h: h, w: w, r: r},
			format: f, isFlagpipe: freshness.IsFlagpipe(r.Header),
		}
		if why, ok := h.streams.join(s); !ok {
			h.refuse(w, r, why)
			return
		}
		defer h.streams.leave(s)
		defer context.AfterFunc(r.Context(), s.end)()
		v, p := s.admit()
		// The headers are flushed here, and not within the first write, because net/http
		// needs 3 KB of stack for them. Any deeper, and every stream's stack would double.
		if v == nil || r.Method == http.MethodHead || s.finish(nil) != nil {
			return
		}
		if s.finish(s.begin(v.state, p)) == nil { // its freshness was in the headers
			s.follow()
		}
	}
}

// admit sets the headers and returns the view to send first, or refuses the request and returns nil.
func (s *stream) admit() (*view, position) {
	if !s.h.keys.Load().accepts(s.key) {
		s.h.refuse(s.w, s.r, wrongKey)
		return nil, position{}
	}
	held := claimOf(s.r)
	basis := held.newest()
	if s.format == fdv1Stream { // which always begins with everything
		held, basis = claim{}, held.lastEventID.ifDated()
	}
	v := s.h.admit(s.w, s.r, basis)
	if v == nil {
		return nil, position{}
	}
	s.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	s.w.Header().Set("X-Accel-Buffering", "no")
	s.setDeadline(time.Now().Add(writeTimeout + deadlineSlack))
	return v, v.state.place(held)
}

// begin sends the first transfer. A client that may have been away for a lifting gets that
// too: after the transfer, since FDv1 allows no change before it, and then the transfer again.
func (s *stream) begin(to *state, p position) error {
	err := s.advance(to, p)
	mayHaveMissed := !s.isFlagpipe && time.Since(to.lifting.at) < liftingKept && to.needsFull(p) && claimOf(s.r).newest().name().hasOverrides()
	if err != nil || !mayHaveMissed {
		return err
	}
	if err := s.announceLifting(to); err != nil {
		return err
	}
	return s.advance(to, p)
}

func (s *stream) announceLifting(to *state) error {
	return s.send(to.announcement(s.format), (*document).writePlain)
}

// follow sends each change with a comment after it, which gives that change's freshness.
// A flagpipe client waits for the comment before it applies the change.
func (s *stream) follow() {
	for err := error(nil); err == nil; {
		s.allowIdle(s.h.heartbeatInterval)
		<-s.wake
		v := s.h.view.Load()
		if v == nil || s.ended.Load() {
			return
		}
		to := v.state
		if to.lifting.stateNumber > s.stateNumber && !s.isFlagpipe {
			err = s.announceLifting(to)
		}
		if err == nil && to.number > s.stateNumber {
			err = s.advance(to, position{behind: to.number - s.stateNumber, knownHistory: s.knownHistory})
		}
		if err == nil {
			_, err = s.Write(v.comment()) // made only now, since the transfer may have taken long
		}
		err = s.finish(err)
	}
}

// advance writes what takes the client from p to a state.
func (s *stream) advance(to *state, p position) error {
	d := to.transfer(s.format, p)
	s.stateNumber, s.knownHistory = to.number, s.knownHistory || d.full
	return s.send(d, (*document).writePlain)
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
