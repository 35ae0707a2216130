package ldsdk

import (
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk/internal/persist"
)

const (
	// storeCheckTimeout is how long a persistent store has to say that it holds flags,
	// while the pipeline has some to offer.
	storeCheckTimeout = time.Second
	// justConfirmed is the age up to which Valid data is served without asking the store.
	justConfirmed = 100 * time.Millisecond
)

// A gate decides when evaluations move to the pipeline's data, for good. That is when
// the pipeline is Ready, unless a persistent store holds newer data. Evaluations then
// read the store until the pipeline has caught up.
type gate struct {
	composite  *flagpipe.Composite
	persistent *persist.Store // or nil
	open       atomic.Bool
	// storeDismissed means that the store is empty, too slow, or no newer than the pipeline.
	storeDismissed atomic.Bool
}

// isOpen asks the pipeline itself, and not its follower, so that data is evaluated
// as soon as it is readable.
func (g *gate) isOpen() bool { return g.open.Load() || g.admit(g.composite.Status()) }

// admit opens the gate if the data that came with s should be served.
func (g *gate) admit(s flagpipe.Status) bool {
	current := s.State == flagpipe.Valid && time.Since(s.ConfirmedAt) <= justConfirmed
	if s.Ready && (g.persistent == nil || current || g.storeDismissed.Load()) {
		g.open.Store(true)
	}
	return s.Ready && g.open.Load()
}

// readsStore reports whether an evaluation should go to the persistent store.
// While that is down, any data that the pipeline has is better than none.
func (g *gate) readsStore() bool {
	return g.persistent != nil && !g.isOpen() && (!g.persistent.Down() || !g.composite.Status().Ready)
}

func (g *gate) dismissStore() { g.storeDismissed.Store(true) }

// checkStore dismisses the store unless it is better than now's data. The channel is
// closed once that is decided.
func (g *gate) checkStore(now state) <-chan struct{} {
	decided := make(chan struct{})
	go func() {
		defer close(decided)
		if !g.storeHasFlags() || g.beatsStore(now) {
			g.dismissStore()
		}
	}()
	return decided
}

func (g *gate) storeHasFlags() bool {
	initialized := make(chan bool, 1)
	go func() { initialized <- g.persistent.IsInitialized() }()
	select {
	case answer := <-initialized:
		return answer
	case <-time.After(storeCheckTimeout):
		return false
	}
}

// beatsStore reports whether now's data should be served in place of the store's. Cached
// data must be newer, since other pods may go on writing the store during an outage.
func (g *gate) beatsStore(now state) bool {
	if now.status.ConfirmedAt.IsZero() {
		return false // a file of defaults
	}
	data, fromSource, valid := now.forStore(), now.status.Counts.ChangeSets > 0, now.status.State == flagpipe.Valid
	confirmedLater, err := g.persistent.DatedBy(data)
	if err != nil {
		return valid
	}
	if confirmedLater && fromSource {
		return true
	}
	// A healthy relay's data is often confirmed before the store's, and yet the same.
	order, err := g.persistent.Compare(data)
	if err != nil {
		return valid
	}
	return order == persist.Same && fromSource || order == persist.Newer && confirmedLater
}
