package relay

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Drain refuses new streams for good, and ends the open ones at even intervals,
// so that their clients do not all move to another replica at once. Polls and
// events are still served. It takes the whole period, which gives a balancer time
// to notice, and up to five seconds more to flush the queued events. If ctx ends
// first, it ends the remaining streams at once and returns.
func (h *Handler) Drain(ctx context.Context, period time.Duration) {
	began, streams := time.Now(), h.streams.close()
	waitUntil := func(elapsed time.Duration) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(began.Add(elapsed))):
		}
	}
	for i, s := range streams {
		waitUntil(period / time.Duration(len(streams)+1) * time.Duration(i+1))
		s.end()
	}
	waitUntil(period)
	h.eventQueue.flush(ctx)
}

// A streamSet is the open streams.
type streamSet struct {
	limit int

	mu     sync.Mutex
	open   map[*stream]struct{}
	closed bool
}

func (set *streamSet) join(s *stream) (why refusal, ok bool) {
	set.mu.Lock()
	defer set.mu.Unlock()
	switch {
	case set.closed:
		return draining, false
	case len(set.open) >= set.limit:
		return tooManyStreams, false
	}
	set.open[s] = struct{}{}
	return 0, true
}

func (set *streamSet) leave(s *stream) {
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.open, s)
}

// each calls f, which must not block.
func (set *streamSet) each(f func(*stream)) {
	set.mu.Lock()
	defer set.mu.Unlock()
	for s := range set.open {
		f(s)
	}
}

// close lets no more join, and returns those that have.
func (set *streamSet) close() []*stream {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.closed = true
	return slices.Collect(maps.Keys(set.open))
}

func (set *streamSet) status() (open int, closed bool) {
	set.mu.Lock()
	defer set.mu.Unlock()
	return len(set.open), set.closed
}
