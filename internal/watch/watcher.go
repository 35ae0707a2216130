package watch

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// maxLag is how far a watcher may fall behind before it skips states.
const maxLag = 32

// Watch returns a channel of updates: one for the latest state, and one for each later
// state whose importance reaches the threshold. It closes after the last, or when ctx ends.
//
// update makes each from a state. It runs on the watcher's own goroutine, so the
// publisher only ever appends a pointer to a queue.
func Watch[T, U any](ctx context.Context, h *Hub[T], threshold Importance, update func(*T) U) <-chan U {
	out := make(chan U, maxLag)
	q := &queue[T]{threshold: threshold, unread: func() int { return len(out) }, wake: make(chan struct{}, 1)}
	h.mu.Lock()
	q.push(h.latest.Load())
	h.queues[q] = struct{}{}
	h.mu.Unlock()

	go func() {
		defer close(out)
		q.drain(ctx, h.closed, func(s *State[T]) bool {
			select {
			case out <- update(&s.Value):
				return true
			case <-ctx.Done():
				return false
			}
		})
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.queues, q)
	}()
	return out
}

// A queue has the states that one watcher has yet to be sent.
type queue[T any] struct {
	threshold Importance
	unread    func() int // the updates in the watcher's channel
	wake      chan struct{}

	mu     sync.Mutex
	states []*State[T]
	// popped has the backlog's total at each of the last states taken from the queue.
	popped [maxLag + 1]int64
	pops   int
}

func (q *queue[T]) push(s *State[T]) {
	q.mu.Lock()
	switch {
	case q.tooHeavy(s):
		clear(q.states)
		q.states = append(q.states[:0], s)
	case len(q.states) > maxLag:
		q.states[len(q.states)-1] = s
	default:
		q.states = append(q.states, s)
	}
	q.mu.Unlock()
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// tooHeavy reports whether the updates from the oldest unread one up to s would
// keep too much replaced data in memory.
func (q *queue[T]) tooHeavy(s *State[T]) bool {
	if q.pops == 0 {
		return false
	}
	oldest := max(q.pops-1-q.unread(), 0) // one may be on its way into the channel
	return s.Backlog.total-q.popped[oldest%len(q.popped)] > s.Backlog.limit()
}

// pop returns the next state to send, or nil. A reader that is far behind skips to the
// latest. Unless forced, a state is held back while the unread updates are too heavy.
func (q *queue[T]) pop(force bool) (next *State[T], held bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.states) == 0 {
		return nil, false
	}
	i := 0
	if q.unread() == maxLag {
		i = len(q.states) - 1
	}
	next = q.states[i]
	if !force && q.unread() > 0 && q.tooHeavy(next) {
		return nil, true
	}
	rest := copy(q.states, q.states[i+1:])
	clear(q.states[rest:])
	q.states = q.states[:rest]
	q.popped[q.pops%len(q.popped)] = next.Backlog.total
	q.pops++
	return next, false
}

// drain gives each state to send, until that fails, ctx ends, or closed is closed and
// the queue is empty.
func (q *queue[T]) drain(ctx context.Context, closed <-chan struct{}, send func(*State[T]) bool) {
	// A channel does not tell its sender of a read, so a state that was held back is tried again.
	var retry <-chan time.Time
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(64*time.Millisecond), backoff.WithMaxElapsedTime(0))
	for last := false; !last; {
		select {
		case <-ctx.Done():
			return
		case <-closed:
			last = true
		case <-q.wake:
		case <-retry:
		}
		next, held := q.pop(last)
		if next != nil && retry != nil {
			waits.Reset()
		}
		for ; next != nil; next, held = q.pop(last) {
			if !send(next) {
				return
			}
		}
		retry = nil
		if held {
			retry = time.After(waits.NextBackOff())
		}
	}
}
