// Package backlog hands states to a goroutine that may be stuck, as any is that
// calls the SDK's listeners.
package backlog

const size = 32

// A Backlog is a channel whose sender never waits. Each value must describe a
// whole state, since a receiver that is far behind misses the oldest.
type Backlog[T any] chan T

// New returns an empty Backlog.
func New[T any]() Backlog[T] { return make(Backlog[T], size) }

// Clear drops the values that have not been received.
func (b Backlog[T]) Clear() {
	for range len(b) {
		select {
		case <-b:
		default:
		}
	}
}

// Add sends value, and makes room for it if need be.
func (b Backlog[T]) Add(value T) {
	for {
		select {
		case b <- value:
			return
		default:
		}
		select {
		case <-b:
		default:
		}
	}
}
