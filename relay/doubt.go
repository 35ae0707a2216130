package relay

import (
	"context"
	"sync"
	"time"
)

// A Valid relay can be minutes behind, if its upstream connection has died in silence.
// A client that brings another replica's unknown selector may then be ahead of it.
const (
	// trustFor is how long a confirmation is taken to show that the relay is not behind.
	trustFor = 5 * time.Second
	// askFor is how long the upstream has to answer, and answerWait how long a request waits for that.
	askFor     = time.Minute
	answerWait = 2 * time.Second
	maxDoubts  = 1000
)

// doubts has a channel for each such selector, closed once the upstream has vouched
// for the relay's data since the selector was first seen.
type doubts struct {
	mu      sync.Mutex
	settled map[selector]chan struct{}
}

// mayBeAhead asks the upstream, if need be, and reports whether a client with an unknown
// basis could still hold newer data than the relay. It may take a moment.
func (h *Handler) mayBeAhead(ctx context.Context, basis selector) bool {
	if !basis.fromRelay() || time.Since(h.composite.Status().ConfirmedAt) < trustFor {
		return false
	}
	select {
	case <-h.ask(basis):
		v := h.view.Load()
		return v == nil || v.state.snapshot != h.composite.Snapshot() // Run has yet to take the answer
	case <-time.After(answerWait):
	case <-ctx.Done():
	}
	return true
}

func (h *Handler) ask(basis selector) <-chan struct{} {
	d := &h.doubts
	d.mu.Lock()
	defer d.mu.Unlock()
	if settled, asked := d.settled[basis]; asked {
		return settled
	}
	if d.settled == nil || len(d.settled) >= maxDoubts {
		d.settled = map[selector]chan struct{}{}
	}
	settled := make(chan struct{})
	d.settled[basis] = settled
	go func() { // it outlives the request, so that the client's retry finds the answer
		ctx, cancel := context.WithTimeout(context.Background(), askFor)
		defer cancel()
		if h.composite.Refresh(ctx) == nil {
			close(settled)
			return
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.settled, basis)
	}()
	return settled
}
