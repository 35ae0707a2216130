package ldsdk

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk/internal/backlog"
	"github.com/flagpipe/flagpipe/ldsdk/internal/catalog"
	"github.com/flagpipe/flagpipe/ldsdk/internal/persist"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// minItemsBehind keeps a small store's ordinary changes from being merged.
const minItemsBehind = 1000

// A feed runs one client's pipeline, in either form. Its follower waits for
// neither the SDK nor a persistent store: whatever may block has a goroutine of
// its own, and a backlog.
type feed struct {
	composite  *flagpipe.Composite
	catalog    *catalog.Catalog
	persistent *persist.Store // or nil
	gate       *gate
	offline    bool
	// sdkHasData reports whether evaluations use the pipeline's data.
	sdkHasData func() bool

	cancel  context.CancelFunc
	running sync.WaitGroup
	close   func() error
}

// A state is the pipeline at one moment, as the SDK should see it.
type state struct {
	status flagpipe.Status
	// data has the last good version of each item that does not parse.
	data *store.Snapshot
	// serving means that data is for evaluations. It is never withdrawn.
	serving bool
}

func (s *System) newFeed(sdk subsystems.ClientContext, persistent persistentStore) (*feed, error) {
	cfg, err := s.config(sdk)
	if err != nil {
		return nil, err
	}
	var f *feed
	if persistent.builder != nil && persistent.mode == subsystems.DataStoreModeReadWrite {
		cfg = onFullTransfer(cfg, func() { f.persistent.Look() })
	}
	composite, err := flagpipe.New(cfg)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(cfg.Logger, slog.Default())
	f = &feed{composite: composite, catalog: catalog.New(composite.Snapshot, log), offline: sdk.GetOffline(), cancel: func() {}}
	if persistent.builder != nil && !f.offline {
		if f.persistent, err = persist.Open(sdk, persistent.builder, persistent.mode, composite, log); err != nil {
			return nil, err
		}
	}
	composite.ReportUnparsable(f.catalog.Unparsable)
	f.gate = &gate{composite: composite, persistent: f.persistent}
	f.sdkHasData = f.gate.isOpen
	f.close = sync.OnceValue(func() error {
		f.stop()
		if f.persistent == nil {
			return nil
		}
		return f.persistent.Close()
	})
	return f, nil
}

// onFullTransfer has do called for each Full, even one that changes nothing and so
// reaches no watcher.
func onFullTransfer(cfg flagpipe.Config, do func()) flagpipe.Config {
	for _, list := range []*[]pipeline.Source{&cfg.Synchronizers, &cfg.FDv1} {
		*list = slices.Clone(*list)
		for i, source := range *list {
			if source == nil {
				continue // New names the fault
			}
			(*list)[i] = pipeline.Intercept(source, func(r pipeline.Result) pipeline.Result {
				if r.Data != nil && r.Data.Intent == pipeline.Full {
					do()
				}
				return r
			})
		}
	}
	return cfg
}

// start runs the pipeline, and adds its states to each backlog, which it closes at
// the end. The context that it returns ends when the feed is told to stop.
func (f *feed) start(backlogs ...backlog.Backlog[state]) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	f.cancel = cancel
	updates := f.composite.Watch(context.Background()) // read to its end, so that the last change is persisted

	f.running.Go(func() { _ = f.composite.Run(ctx) }) // its error is in the last status
	f.running.Go(func() {
		f.follow(ctx, updates, backlogs)
		for _, b := range backlogs {
			close(b)
		}
	})
	return ctx
}

func (f *feed) follow(ctx context.Context, updates <-chan flagpipe.Update, backlogs []backlog.Backlog[state]) {
	var now state
	behind := make([]int, len(backlogs)) // the items changed since each was last empty
	var storeChecked <-chan bool         // nil until the store is asked
	for {
		changed := 0
		select {
		case u, more := <-updates:
			if !more {
				return
			}
			if ctx.Err() != nil && u.Status.State == flagpipe.Off {
				continue // being closed casts no doubt on the data that is still to be persisted
			}
			now.status, now.data, changed = u.Status, f.catalog.Follow(u.Snapshot), len(u.Changes)
		case hasFlags := <-storeChecked:
			if hasFlags {
				continue
			}
			f.gate.giveUpOnStore()
		}

		now.serving = now.serving || f.gate.admit(now.status)
		if now.status.Ready && !now.serving && storeChecked == nil {
			storeChecked = f.gate.checkStore()
		}
		for i, b := range backlogs {
			behind[i] += changed
			if len(b) == 0 || behind[i] > max(now.data.Len(), minItemsBehind) { // it would keep whole loads alive
				b.Clear()
				behind[i] = 0
			}
			b.Add(now)
		}
		if f.persistent != nil && now.serving {
			f.persistent.DropCache()
			f.persistent.Offer(now.data.WithoutOverrides(), now.status.State == flagpipe.Valid)
		}
	}
}

// stop ends the pipeline, and waits for it and the follower.
func (f *feed) stop() {
	f.cancel()
	f.running.Wait()
}
