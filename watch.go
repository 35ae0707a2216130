package flagpipe

import (
	"context"

	"github.com/flagpipe/flagpipe/internal/watch"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// An Update is the status and the data at one moment.
type Update struct {
	Status   Status
	Snapshot *store.Snapshot
	// Changes lead from the watcher's previous Snapshot to this one; see
	// [store.Snapshot.Diff]. In the first Update they are every item. The list
	// is the watcher's own, and the items' bytes are shared.
	Changes []pipeline.Change
	// Events are those since the watcher's previous Update, oldest first, other
	// than [monitor.Changed].
	Events []monitor.Event
}

// Watch returns a channel that gives the current state at once, and then an Update
// whenever the data, the selector or the status changes, ConfirmedAt and Counts
// aside. It closes after Run's last update, or when ctx ends.
//
// A watcher fewer than 32 updates behind sees each one, unless together they
// replace well over all the data. A slower one gets them merged, ending on the
// latest, and delays nothing else. One that stops reading must end ctx, to free
// what is held for it.
func (c *Composite) Watch(ctx context.Context) <-chan Update { return c.watch(ctx, watch.News) }

// WatchConfirmations is [Composite.Watch], and also gives an Update when only the
// snapshot's Provenance has changed. It is for code that passes the data on.
func (c *Composite) WatchConfirmations(ctx context.Context) <-chan Update {
	return c.watch(ctx, watch.Confirmation)
}

func (c *Composite) watch(ctx context.Context, threshold watch.Importance) <-chan Update {
	var previous *published
	return watch.Watch(ctx, c.loop.hub, threshold, func(p *published) Update {
		update := Update{Status: p.status.clone(), Snapshot: p.data}
		if previous == nil {
			update.Changes = p.data.Diff(nil)
		} else {
			update.Changes = p.data.Diff(previous.data)
			update.Events = c.loop.history.Between(previous.historyMark, p.historyMark)
		}
		previous = p
		return update
	})
}

// History returns the latest 128 change sets that changed an item and the latest
// 128 other events, together and oldest first. It has keys and versions, and no
// item's contents. An error that repeats is given once, and refreshes once a minute.
func (c *Composite) History() []monitor.Event { return c.loop.history.All() }

// importanceAfter says which watchers should hear of p.
func (p *published) importanceAfter(before *published) watch.Importance {
	switch {
	case !p.data.SameItems(before.data) || p.status.newsSince(&before.status):
		return watch.News
	case p.data.Provenance() != before.data.Provenance():
		return watch.Confirmation
	default:
		return watch.Routine
	}
}
