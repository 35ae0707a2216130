package ldsdk

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe"
)

// cacheReadTimeout counts from the start, and outlasts the pipeline's own waits for the cache and the overrides.
const cacheReadTimeout = 2500 * time.Millisecond

const (
	// A job that ends at once would never renew its cache. So if that is older than
	// renewAfter, Close gives the server until renewTimeout after the start.
	renewAfter   = time.Minute
	renewTimeout = 2 * time.Second
)

// A cacheRead makes the first evaluations wait for the disk, though never for the server.
// A client made with no wait would otherwise race its cache. A nil one waits for nothing.
type cacheRead struct {
	composite    *flagpipe.Composite
	hasOverrides bool
	beganAt      time.Time                 // zero if the client never started
	deadline     atomic.Pointer[time.Time] // nil unless the read is under way
}

func (r *cacheRead) begin() {
	if r != nil {
		r.beganAt = time.Now()
		r.deadline.Store(new(r.beganAt.Add(cacheReadTimeout)))
	}
}

func (r *cacheRead) await() {
	if r == nil {
		return
	}
	deadline := r.deadline.Load()
	if deadline == nil {
		return
	}
	r.awaitStatus(*deadline, r.isOver)
	r.deadline.Store(nil)
}

// awaitRenewal returns once the cache is recent, or the server has answered or failed.
func (r *cacheRead) awaitRenewal() {
	if r != nil {
		r.awaitStatus(r.beganAt.Add(renewTimeout), func(s flagpipe.Status) bool {
			return s.State != flagpipe.Initializing || time.Since(s.ConfirmedAt) < renewAfter
		})
	}
}

// awaitStatus looks before it watches, since a watcher's first update lists every item.
func (r *cacheRead) awaitStatus(deadline time.Time, done func(flagpipe.Status) bool) {
	if done(r.composite.Status()) {
		return
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	for update := range r.composite.Watch(ctx) {
		if done(update.Status) {
			return
		}
	}
}

// isOver relies on the pipeline's order: no source starts before the cache is
// read, and no data is readable before the overrides' source has answered.
func (r *cacheRead) isOver(s flagpipe.Status) bool {
	sourcesBegun := s.Source != "" || s.State != flagpipe.Initializing
	overridesRead := !r.hasOverrides || s.Overrides.Loaded || s.Overrides.LastError != nil
	return s.Ready || sourcesBegun && overridesRead
}
