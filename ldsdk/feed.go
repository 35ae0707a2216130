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
	"github.com/flagpipe/flagpipe/ldsdk/internal/persist"
	"github.com/flagpipe/flagpipe/store"
)

// A feed runs one client's pipeline. Its follower waits for neither the SDK nor a
// persistent store: whatever may block has a goroutine of its own, and a backlog.
type feed struct {
	composite  *flagpipe.Composite
	catalog    *catalog.Catalog
	persistent *persist.Store // or nil
	gate       *gate
	offline    bool
	// relayed is set while evaluations read the persistent store.
	relayed atomic.Pointer[relayOverrides]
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
	// serving means that data is for evaluations. It is never withdrawn.
	serving bool
}

func (s state) forStore() persist.Data {
	return persist.Data{
		Delivered: s.data.WithoutOverrides(), LastGood: s.data.WithoutOverrides(),
		ConfirmedAt: s.status.ConfirmedAt, ServerDigest: s.data.Provenance().Digest, Valid: s.status.State == flagpipe.Valid,
	}
}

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
		f.persistent, err = persist.Open(sdk, persist.Config{Builder: persistent.builder, Mode: persistent.mode, Report: composite.ReportStore, Log: log})
		if err != nil {
			return nil, err
		}
	}
	f.relayed.Store(&relayOverrides{})
	composite.SetParser(f.catalog.Check)
	composite.ReportUnparsable(f.catalog.Unparsable)
	f.gate = &gate{composite: composite, persistent: f.persistent}
	f.statuses, f.changes = newStateQueue(), newStateQueue()
	f.close = sync.OnceValue(func() error {
		f.cancel()
		f.running.Wait()
		if f.persistent == nil {
			return nil
		}
		return f.persistent.Close()
	})
	return f, nil
}

// start runs the pipeline, and adds its states to both queues, which it closes at
// the end. The context that it returns ends when the feed is told to stop.
func (f *feed) start() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	f.cancel = cancel
	watch := f.composite.Watch
	if f.persistent != nil { // the store carries the date
		watch = f.composite.WatchConfirmations
	}
	updates := watch(context.Background()) // read to its end, so that the last change is persisted

	f.running.Go(func() { _ = f.composite.Run(ctx) }) // its error is in the last status
	f.running.Go(func() {
		f.follow(ctx, updates)
		close(f.statuses.states)
		close(f.changes.states)
	})
	return ctx
}

func (f *feed) follow(ctx context.Context, updates <-chan flagpipe.Update) {
	var now state
	var check storeCheck
	for {
		changed := 0
		select {
		case u, more := <-updates:
			if !more {
				return
			}
			if ctx.Err() != nil && u.Status.State == flagpipe.Off {
				continue // Close must still write the last data to the persistent store
			}
			now.status, now.data, changed = u.Status, u.Snapshot, len(u.Changes)
			f.catalog.Follow(u.Changes)
		case <-check.running:
			check.running = nil
		}

		now.serving = now.serving || f.gate.admit(now.status)
		if now.status.Ready && !now.serving {
			f.checkStore(&check, now)
		}
		f.statuses.add(now, changed)
		f.changes.add(now, changed)
		if f.persistent != nil && now.serving {
			check = storeCheck{} // to free the snapshots that it holds
			f.persistent.Offer(now.forStore())
		}
	}
}

// A storeCheck is the follower's comparison of the pipeline's data with a persistent store's.
type storeCheck struct {
	finder  overrideFinder
	last    persist.Data
	running <-chan struct{} // or nil
}

// checkStore starts a comparison, unless one is running or the last had the same data.
func (f *feed) checkStore(check *storeCheck, now state) {
	data := now.forStore()
	if data == check.last {
		return
	}
	relayed := check.finder.find(data.Delivered, now.data.Provenance().Digest)
	f.relayed.Store(&relayed)
	if check.running == nil {
		check.last, check.running = data, f.gate.checkStore(now)
	}
}
