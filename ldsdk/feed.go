package ldsdk

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk/internal/catalog"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A feed runs one client's pipeline. Its follower waits for neither the SDK nor a
// persistent store: whatever may block has a goroutine of its own, and a backlog.
type feed struct {
	composite  *flagpipe.Composite
	catalog    *catalog.Catalog
	persistent *runningStore // or nil
	cacheRead  *cacheRead    // nil with no cache
	offline    bool
	hadFlags   atomic.Bool // is never withdrawn
	// Each gets every state: one for the SDK's status listeners, and one for its flag listeners.
	statuses, changes *stateQueue

	cancel  context.CancelFunc
	running sync.WaitGroup
	close   func() error
}

// A state is the pipeline at one moment, as the SDK should see it.
type state struct {
	status flagpipe.Status
	data   *store.Snapshot
	// settled means that no persistent store is being waited for. It is never withdrawn.
	settled bool
}

// serving reports whether the data is for evaluations.
func (s state) serving() bool { return s.settled && s.status.Ready }

func (s *System) newFeed(sdk subsystems.ClientContext, persistent persistentStore) (*feed, error) {
	cfg, err := s.config(sdk)
	if err != nil {
		return nil, err
	}
	composite, err := flagpipe.New(cfg)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(cfg.Logger, slog.Default())
	f := &feed{composite: composite, catalog: catalog.New(composite.Snapshot, log), offline: sdk.GetOffline(), cancel: func() {}}
	if persistent.builder != nil && !f.offline {
		f.persistent, err = persistent.open(sdk, composite, log)
		if err != nil {
			return nil, err
		}
	}
	if cfg.Cache.Path != "" {
		f.cacheRead = &cacheRead{composite: composite, hasOverrides: cfg.Overrides != nil}
	}
	composite.SetParser(f.catalog.Check)
	composite.ReportUnparsable(f.catalog.Unparsable)
	f.statuses, f.changes = newStateQueue(), newStateQueue()
	f.close = sync.OnceValue(func() error {
		f.cacheRead.awaitRenewal()
		f.cancel()
		f.running.Wait()
		if f.persistent == nil {
			return nil
		}
		return f.persistent.close()
	})
	return f, nil
}

// start runs the pipeline, and adds its states to both queues, which it closes at
// the end. The context that it returns ends when the feed is told to stop.
func (f *feed) start() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	f.cancel = cancel
	updates := f.composite.Watch(context.Background())
	f.cacheRead.begin()
	if f.persistent != nil {
		f.persistent.start()
	}

	f.running.Go(func() { _ = f.composite.Run(ctx) }) // its error is in the last status
	f.running.Go(func() {
		f.follow(ctx, updates)
		close(f.statuses.states)
		close(f.changes.states)
	})
	return ctx
}

func (f *feed) follow(ctx context.Context, updates <-chan flagpipe.Update) {
	now := state{data: &store.Snapshot{}, settled: f.persistent == nil}
	for {
		var waited <-chan struct{}
		if !now.settled {
			waited = f.persistent.waited
		}
		changed := 0
		select {
		case u, more := <-updates:
			if !more {
				return
			}
			if ctx.Err() != nil && u.Status.State == flagpipe.Off {
				continue // the SDK is told of that last
			}
			now.status, now.data, changed = u.Status, u.Snapshot, len(u.Changes)
			f.catalog.Follow(u.Changes)
		case <-waited:
			now.settled = true
		}

		switch {
		case now.settled:
		case now.data.Provenance().Trust == pipeline.Firsthand:
			f.persistent.endWait()
		case now.status.Ready || now.status.State == flagpipe.Off:
			f.persistent.beginWait()
		}
		f.statuses.add(now, changed)
		f.changes.add(now, changed)
	}
}

// hasFlags does not wait for Ready, since a caller that evaluates has stopped waiting for
// live data. Overrides alone do not count: nearly every flag would be missing. It asks
// the pipeline, and not its follower, so that data is evaluated as soon as it is readable.
func (f *feed) hasFlags() bool {
	if !f.hadFlags.Load() {
		f.persistent.await()
		f.cacheRead.await()
		f.hadFlags.CompareAndSwap(false, f.composite.Snapshot().Provenance().Trust >= pipeline.Unconfirmed)
	}
	return f.hadFlags.Load()
}
