package flagpipe

import (
	"sync"
	"sync/atomic"

	"github.com/flagpipe/flagpipe/store"
)

// A moment is the status and the data that were true together. It never changes.
type moment struct {
	status Status
	data   *store.Snapshot
}

// The board is where the loop publishes, and all that readers touch.
type board struct {
	current atomic.Pointer[moment]
	ready   chan struct{} // closed once current is Ready
	closed  chan struct{} // closed once current is the last

	mu       sync.Mutex // keeps a new watcher's first moment in step with its later ones
	watchers map[*watcher]struct{}
}

func newBoard(status Status, data *store.Snapshot) *board {
	b := &board{ready: make(chan struct{}), closed: make(chan struct{}), watchers: map[*watcher]struct{}{}}
	b.current.Store(&moment{status, data})
	return b
}

func (b *board) latest() *moment { return b.current.Load() }

func (b *board) publish(status Status, data *store.Snapshot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := &moment{status, data}
	before := b.current.Swap(now)
	if status.Ready && !before.status.Ready {
		close(b.ready)
	}
	if data != before.data || now.status.newsSince(&before.status) {
		for w := range b.watchers {
			w.push(now)
		}
	}
}

func (b *board) close() { close(b.closed) }

func (b *board) subscribe(w *watcher) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w.push(b.latest())
	b.watchers[w] = struct{}{}
}

func (b *board) unsubscribe(w *watcher) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.watchers, w)
}
