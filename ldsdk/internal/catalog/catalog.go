// Package catalog gives the SDK the pipeline's items, each parsed when it is
// first asked for.
//
// Reads go to the pipeline's current snapshot, and take no lock. One goroutine
// follows the pipeline's updates a moment later: it frees the items that were
// replaced, and keeps the last good version of any that the SDK cannot parse. When a
// large item that is in use changes, reads stay on the snapshot before until that
// goroutine has parsed it.
package catalog

import (
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A Catalog is safe for concurrent use, but only one goroutine may call Follow.
type Catalog struct {
	view *view
	// Each has its own last good versions, so that a lifted override never
	// stands in for the server's item.
	delivered, overrides *layer
	failures             *failures
}

// New returns a catalog of the snapshots that current gives.
func New(current func() *store.Snapshot, log *slog.Logger) *Catalog {
	failures := &failures{current: current, log: log}
	delivered := newLayer(func() *store.Snapshot { return current().WithoutOverrides() }, failures)
	return &Catalog{
		view:      newView(current, delivered),
		delivered: delivered,
		overrides: newLayer(func() *store.Snapshot { return current().Overrides() }, failures),
		failures:  failures,
	}
}

// Get returns the current version of an item of a known kind.
func (c *Catalog) Get(kind pipeline.Kind, key string) model.Parsed {
	return c.get(c.view.get(), kind, key)
}

func (c *Catalog) get(data *store.Snapshot, kind pipeline.Kind, key string) model.Parsed {
	if overrides := data.Overrides(); overrides.Len() > 0 {
		if parsed, found := c.overrides.get(overrides, kind, key); found {
			return parsed
		}
	}
	parsed, _ := c.delivered.get(data.WithoutOverrides(), kind, key)
	return parsed
}

// Override returns the override in force for an item, if there is one.
func (c *Catalog) Override(kind pipeline.Kind, key string) (model.Parsed, bool) {
	return c.overrides.get(c.view.get().Overrides(), kind, key)
}

// Overrides returns the overrides of one kind that are in force.
func (c *Catalog) Overrides(kind pipeline.Kind) map[string]model.Parsed {
	all, overrides := map[string]model.Parsed{}, c.view.get().Overrides()
	for item := range overrides.All() {
		if item.Kind != kind {
			continue
		}
		if parsed, found := c.overrides.get(overrides, kind, item.Key); found {
			all[item.Key] = parsed
		}
	}
	return all
}

// All returns the items of one kind, from one snapshot. It parses on every core.
func (c *Catalog) All(kind pipeline.Kind) []ldstoretypes.KeyedItemDescriptor {
	data := c.view.get()
	all := make([]ldstoretypes.KeyedItemDescriptor, 0, data.Len())
	for item := range data.All() {
		if item.Kind == kind {
			all = append(all, ldstoretypes.KeyedItemDescriptor{Key: item.Key})
		}
	}
	inParallel(len(all), func(i int) { all[i].Item = c.get(data, kind, all[i].Key) })
	return slices.DeleteFunc(all, func(item ldstoretypes.KeyedItemDescriptor) bool { return item.Item.Item == nil })
}

// inParallel calls do for each index below n. A small n starts no goroutine.
func inParallel(n int, do func(i int)) {
	const batch = 64
	var taken atomic.Int64
	work := func() {
		for {
			end := int(taken.Add(batch))
			for i := end - batch; i < min(end, n); i++ {
				do(i)
			}
			if end >= n {
				return
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, n/batch) {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// Follow takes the pipeline's snapshots in order. It returns next as the SDK
// sees it: a changed item that does not parse has its last good version, or is
// left out. The first data is not checked, so it may hold items that do not parse.
func (c *Catalog) Follow(next *store.Snapshot) *store.Snapshot {
	c.failures.prune()
	if c.delivered.followed.Load().raw.Len() == 0 {
		c.delivered.followUnchecked(next.WithoutOverrides())
	}
	repaired := c.delivered.follow(next.WithoutOverrides()).WithOverrides(c.overrides.follow(next.Overrides()))
	c.view.followed(next)
	return repaired
}

// Parse parses an item without keeping it, and logs one that does not parse. It
// shares the parse of an item that evaluations read.
func (c *Catalog) Parse(item pipeline.Item) model.Parsed {
	if e := c.delivered.load(item.Kind, item.Key); e.isOf(item) && c.delivered.parses(e) {
		return e.parsed
	}
	parsed, _ := c.failures.parse(item)
	return parsed
}

// Unparsable lists the items held that are known not to parse, sorted by kind and key.
func (c *Catalog) Unparsable() []pipeline.ItemID { return c.failures.list() }

// Release frees the parsed items. They are parsed again when next asked for.
func (c *Catalog) Release() {
	c.delivered.flags.Clear()
	c.delivered.segments.Clear()
}
