package relay

import (
	"maps"
	"slices"
	"sync"
)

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
