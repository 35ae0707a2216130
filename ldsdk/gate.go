package ldsdk

import (
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk/internal/persist"
)

// storeCheckTimeout is how long a persistent store has to say that it holds flags,
// while the pipeline has some to offer.
const storeCheckTimeout = time.Second

// A gate decides when evaluations move to the pipeline's data, for good. That is
// when the pipeline is Ready. But a persistent store, which a fleet keeps current,
// is preferred to data from the cache or a file.
type gate struct {
	composite    *flagpipe.Composite
	persistent   *persist.Store // or nil
	open         atomic.Bool
	storeUseless atomic.Bool
}

// isOpen asks the pipeline itself, and not its follower, so that data is evaluated
// as soon as it is readable.
func (g *gate) isOpen() bool { return g.open.Load() || g.admit(g.composite.Status()) }

// admit opens the gate if the data that came with s should be served.
func (g *gate) admit(s flagpipe.Status) bool {
	delivered := s.State == flagpipe.Valid
	if !s.Ready || g.persistent != nil && !delivered && !g.storeUseless.Load() {
		return false
	}
	g.open.Store(true)
	return true
}

// readsStore reports whether an evaluation should go to the persistent store.
// While that is down, any data that the pipeline has is better than none.
func (g *gate) readsStore() bool {
	return g.persistent != nil && !g.isOpen() && (!g.persistent.Down() || !g.composite.Status().Ready)
}

// checkStore answers, once and in time, whether the persistent store has flags.
func (g *gate) checkStore() <-chan bool {
	hasFlags := make(chan bool, 1)
	tooSlow := time.AfterFunc(storeCheckTimeout, func() { hasFlags <- false })
	go func() {
		if initialized := g.persistent.IsInitialized(); tooSlow.Stop() {
			hasFlags <- initialized
		}
	}()
	return hasFlags
}

func (g *gate) giveUpOnStore() { g.storeUseless.Store(true) }
