package catalog

import (
	"sync"
	"sync/atomic"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// largeItem is the size from which an item takes a few milliseconds to parse.
const largeItem = 128 << 10

func isLarge(item pipeline.Item) bool { return len(item.Object) >= largeItem }

// A view chooses the snapshot that evaluations read. That is the pipeline's current one,
// unless they would have to wait for a large item to be parsed again. The whole snapshot
// is then held back, so that changes which came together take effect together.
type view struct {
	current   func() *store.Snapshot
	delivered *layer

	mu       sync.Mutex // held to change the two below, so that served only moves forward
	served   atomic.Pointer[store.Snapshot]
	heldBack atomic.Pointer[store.Snapshot] // or nil
}

func newView(current func() *store.Snapshot, delivered *layer) *view {
	v := &view{current: current, delivered: delivered}
	v.served.Store(current())
	return v
}

func (v *view) get() *store.Snapshot {
	current := v.current()
	if current == v.served.Load() {
		return current
	}
	if current != v.heldBack.Load() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.advance()
	}
	return v.served.Load()
}

// followed is called once the follower has parsed next.
func (v *view) followed(next *store.Snapshot) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.heldBack.Store(nil)
	if v.advance() {
		return
	}
	// The next edit has come already. Edits that keep coming must not hold next back for good.
	served := v.served.Load().WithoutOverrides()
	for _, item := range v.largeChanges(next) {
		old, _ := versionIn(served, item.Kind, item.Key)
		if parsed, _ := versionIn(next.WithoutOverrides(), item.Kind, item.Key); parsed.since.After(old.since) {
			v.served.Store(next)
			return
		}
	}
}

// advance serves the current snapshot if it can, and reports whether it does.
func (v *view) advance() bool {
	current, followed := v.current(), v.delivered.followed.Load().raw
	if current == v.heldBack.Load() {
		return false
	}
	if current.WithoutOverrides() != followed {
		for _, item := range v.largeChanges(current) {
			if !holds(followed, item) {
				v.heldBack.Store(current)
				return false
			}
		}
	}
	v.served.Store(current)
	return true
}

// largeChanges lists the large items in next that are in use, and are not as they are served.
func (v *view) largeChanges(next *store.Snapshot) (items []pipeline.Item) {
	served := v.served.Load().WithoutOverrides()
	if served.Len() == 0 {
		return nil // nothing is in use before the first data
	}
	for _, change := range next.WithoutOverrides().Diff(served) {
		if model.Known(change.Kind) && isLarge(change.Item) && v.delivered.load(change.Kind, change.Key) != nil {
			items = append(items, change.Item)
		}
	}
	return items
}
