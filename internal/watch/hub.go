// Package watch hands one writer's states to any number of readers and watchers. A
// slow watcher delays nobody, and keeps a bounded amount of old data alive.
package watch

import (
	"context"
	"sync"
	"sync/atomic"
)

// A State never changes once it is published.
type State[T any] struct {
	Value   T
	Backlog Backlog
}

// Importance decides which watchers get a state.
type Importance int

// The levels of importance. No watcher gets a Routine state.
const (
	Routine Importance = iota
	Confirmation
	News
)

// A Hub holds the latest state. One goroutine may publish, and any may read.
type Hub[T any] struct {
	latest atomic.Pointer[State[T]]
	closed chan struct{}

	mu     sync.Mutex // keeps a new watcher's first state in step with its later ones
	queues map[*queue[T]]struct{}
	next   chan struct{} // closed by the next Publish; nil if nobody waits
}

// NewHub returns a hub that holds first.
func NewHub[T any](first T) *Hub[T] {
	h := &Hub[T]{closed: make(chan struct{}), queues: map[*queue[T]]struct{}{}}
	h.latest.Store(&State[T]{Value: first})
	return h
}

// Latest never waits. The caller must not change the value.
func (h *Hub[T]) Latest() *T { return &h.latest.Load().Value }

// Publish replaces the latest state. A watcher gets it only if it is important enough.
func (h *Hub[T]) Publish(s *State[T], importance Importance) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest.Store(s)
	if h.next != nil {
		close(h.next)
		h.next = nil
	}
	for q := range h.queues {
		if importance >= q.threshold {
			q.push(s)
		}
	}
}

// Close says that the latest state is the last.
func (h *Hub[T]) Close() { close(h.closed) }

// Closed is closed by [Hub.Close].
func (h *Hub[T]) Closed() <-chan struct{} { return h.closed }

// Await waits until done is true of the latest state, the hub is closed, or ctx ends.
// It returns the latest state in every case.
func (h *Hub[T]) Await(ctx context.Context, done func(*T) bool) *T {
	for {
		h.mu.Lock()
		if h.next == nil {
			h.next = make(chan struct{})
		}
		latest, next := h.Latest(), h.next
		h.mu.Unlock()
		if done(latest) {
			return latest
		}
		select {
		case <-next:
		case <-h.closed:
			return h.Latest()
		case <-ctx.Done():
			return h.Latest()
		}
	}
}
