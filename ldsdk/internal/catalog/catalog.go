// Package catalog gives the SDK the pipeline's items, each parsed when it is
// first asked for.
//
// Reads go to the pipeline's current snapshot, and take no lock. The pipeline has a
// changed item parsed before it publishes the change, so no read waits for an item
// that is in use.
package catalog

import (
	"bytes"
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/internal/parallel"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A Catalog is safe for concurrent use.
type Catalog struct {
	current         func() *store.Snapshot
	latest          atomic.Pointer[edition]
	flags, segments sync.Map // from key to *entry, for the items that have been read
	failures        *failures
}

// An edition is a snapshot, and a number for it. An entry keeps the number, since a
// pointer would keep the snapshot's other items alive.
type edition struct {
	data   *store.Snapshot
	number uint64
}

// An entry is the parse of one version of an item. Readers that want it together share it.
type entry struct {
	object []byte
	once   sync.Once
	parsed model.Parsed // set by once
	// servedIn is the number of an edition in which this version is the one to serve. It is set after parsed.
	servedIn atomic.Uint64
	// next is a later version, parsed before it is published.
	next atomic.Pointer[entry]
}

func (e *entry) isOf(item pipeline.Item) bool { return e != nil && bytes.Equal(e.object, item.Object) }

// parsed returns the parse of e, which is a version of this item.
func (c *Catalog) parsed(e *entry, kind pipeline.Kind, key string) model.Parsed {
	e.once.Do(func() {
		e.parsed = model.Compact(c.failures.parse(pipeline.Item{Kind: kind, Key: key, Object: e.object}))
	})
	return e.parsed
}

// New returns a catalog of the snapshots that current gives.
func New(current func() *store.Snapshot, log *slog.Logger) *Catalog {
	c := &Catalog{current: current, failures: &failures{current: current, log: log}}
	c.latest.Store(&edition{data: current(), number: 1})
	return c
}

func (c *Catalog) edition() *edition {
	for {
		last, data := c.latest.Load(), c.current()
		if last.data == data {
			return last
		}
		if next := (&edition{data, last.number + 1}); c.latest.CompareAndSwap(last, next) {
			return next
		}
	}
}

func (c *Catalog) entries(kind pipeline.Kind) *sync.Map {
	if kind == pipeline.KindSegment {
		return &c.segments
	}
	return &c.flags
}

func (c *Catalog) load(kind pipeline.Kind, key string) *entry {
	value, _ := c.entries(kind).Load(key)
	e, _ := value.(*entry)
	return e
}

// Get returns the current version of an item of a known kind.
func (c *Catalog) Get(kind pipeline.Kind, key string) model.Parsed {
	e := c.load(kind, key) // first, so that it is no later than the edition
	return c.get(c.edition(), e, kind, key)
}

// get is the path of every evaluation. An item that has been read from this very
// edition costs one lookup.
func (c *Catalog) get(now *edition, e *entry, kind pipeline.Kind, key string) model.Parsed {
	if e != nil && e.servedIn.Load() == now.number {
		return e.parsed
	}
	// If an override does not parse, the server's item is served.
	for _, layer := range [...]*store.Snapshot{now.data.Overrides(), now.data.WithoutOverrides()} {
		item, found := layer.Get(kind, key)
		if !found || !e.isOf(item) && c.failures.has(item) {
			continue
		}
		e = c.entryFor(item, e, now)
		if c.parsed(e, kind, key) != model.NotFound() {
			e.servedIn.Store(now.number)
			return e.parsed
		}
	}
	if e != nil {
		c.entries(kind).CompareAndDelete(key, e)
	}
	return model.NotFound()
}

// entryFor returns the entry of an item, and keeps it in place of old unless the edition has passed.
func (c *Catalog) entryFor(item pipeline.Item, old *entry, in *edition) *entry {
	if old.isOf(item) {
		return old
	}
	var e *entry
	if old != nil {
		e = old.next.Load()
	}
	if !e.isOf(item) {
		e = &entry{object: item.Object}
	}
	if in.data != c.current() {
		return e
	}
	if old != nil {
		c.entries(item.Kind).CompareAndSwap(item.Key, old, e)
	} else {
		c.entries(item.Kind).LoadOrStore(item.Key, e)
	}
	if kept := c.load(item.Kind, item.Key); kept.isOf(item) { // another reader may have been first
		return kept
	}
	return e
}

// All returns the items of one kind, from one snapshot. It parses on every core.
func (c *Catalog) All(kind pipeline.Kind) []ldstoretypes.KeyedItemDescriptor {
	now := c.edition()
	all := make([]ldstoretypes.KeyedItemDescriptor, 0, now.data.Len())
	for item := range now.data.All() {
		if item.Kind == kind {
			all = append(all, ldstoretypes.KeyedItemDescriptor{Key: item.Key})
		}
	}
	parallel.Each(len(all), func(i int) { all[i].Item = c.get(now, c.load(kind, all[i].Key), kind, all[i].Key) })
	return slices.DeleteFunc(all, func(item ldstoretypes.KeyedItemDescriptor) bool { return item.Item.Item == nil })
}

// Check is the pipeline's parser. It keeps the parse of an item that is in use.
func (c *Catalog) Check(item pipeline.Item) error {
	if !sdkcheck.Known(item.Kind) {
		return nil
	}
	parsed, err := model.Parse(item)
	if err != nil {
		return cmp.Or(sdkcheck.Fault(item), err)
	}
	c.refresh(item.ID()) // so that a version which is published does not lose its parse to this one
	if old := c.load(item.Kind, item.Key); old != nil {
		next := &entry{object: item.Object}
		next.once.Do(func() { next.parsed = model.Compact(parsed) })
		old.next.Store(next)
	}
	return nil
}

// Follow frees the versions that changes have replaced.
func (c *Catalog) Follow(changes []pipeline.Change) {
	c.edition()
	c.failures.prune()
	for _, change := range changes {
		if sdkcheck.Known(change.Kind) {
			c.refresh(change.ID())
		}
	}
}

func (c *Catalog) refresh(id pipeline.ItemID) {
	if c.load(id.Kind, id.Key) != nil {
		c.Get(id.Kind, id.Key)
	}
}

// Parse parses an item without keeping it, and logs one that does not parse. It
// shares the parse of an item that evaluations read.
func (c *Catalog) Parse(item pipeline.Item) model.Parsed {
	if e := c.load(item.Kind, item.Key); e.isOf(item) {
		return c.parsed(e, item.Kind, item.Key)
	}
	return c.failures.parse(item)
}

// Unparsable lists the items held that are known not to parse.
func (c *Catalog) Unparsable() []pipeline.ItemID { return c.failures.list() }

// Release frees the parsed items. They are parsed again when next asked for.
func (c *Catalog) Release() {
	c.flags.Clear()
	c.segments.Clear()
}
