package catalog

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A layer is the parsed form of the sources' data, or of the overrides.
type layer struct {
	current         func() *store.Snapshot
	failures        *failures
	flags, segments sync.Map // from key to *entry, for the items that have been read
	followed        atomic.Pointer[followed]
}

// A version is an item, and when the pipeline first held it. Readers and the
// follower may each miss versions, and the time tells whose is the later.
type version struct {
	pipeline.Item
	since time.Time
}

func versionIn(data *store.Snapshot, kind pipeline.Kind, key string) (_ version, found bool) {
	item, found := data.Get(kind, key)
	origin, _ := data.Origin(kind, key)
	return version{item, origin.Since}, found
}

// An entry is the parse of one version. Readers that want it together share it.
type entry struct {
	version
	once   sync.Once
	parsed model.Parsed
	ok     bool
	// goodIn is the serial of a followed snapshot that holds this version, if it parses.
	// A pointer would keep that snapshot's other items alive.
	goodIn atomic.Uint64
	// lastGood is served if this version does not parse.
	lastGood atomic.Pointer[entry]
}

func (e *entry) isOf(item pipeline.Item) bool { return e != nil && bytes.Equal(e.Object, item.Object) }

func newLayer(current func() *store.Snapshot, failures *failures) *layer {
	l := &layer{current: current, failures: failures}
	l.followed.Store(&followed{serial: 1, raw: &store.Snapshot{}, repaired: &store.Snapshot{}})
	return l
}

func (l *layer) entries(kind pipeline.Kind) *sync.Map {
	if kind == pipeline.KindSegment {
		return &l.segments
	}
	return &l.flags
}

func (l *layer) load(kind pipeline.Kind, key string) *entry {
	value, _ := l.entries(kind).Load(key)
	e, _ := value.(*entry)
	return e
}

func (l *layer) parses(e *entry) bool {
	e.once.Do(func() {
		if e.parsed, e.ok = l.failures.parse(e.Item); e.ok {
			e.lastGood.Store(nil)
		}
	})
	return e.ok
}

// get is the path of every evaluation. An item that has been read from this very
// snapshot costs one lookup.
func (l *layer) get(data *store.Snapshot, kind pipeline.Kind, key string) (_ model.Parsed, found bool) {
	e, followed := l.load(kind, key), l.followed.Load()
	if e != nil && data == followed.raw && e.goodIn.Load() == followed.serial {
		return e.parsed, true
	}

	item, found := data.Get(kind, key)
	if !found {
		return model.NotFound(), false
	}
	if !e.isOf(item) {
		v, _ := versionIn(data, kind, key)
		// The follower may have replaced a large item since this reader took its snapshot.
		if e == nil || !isLarge(item) || !e.since.After(v.since) {
			e = l.entryFor(v)
		}
	}
	if l.parses(e) {
		if data == followed.raw {
			e.goodIn.Store(followed.serial)
		}
		return e.parsed, true
	}
	if good := l.lastGood(e); good != nil && l.parses(good) {
		return good.parsed, true
	}
	return model.NotFound(), false
}

// entryFor returns the entry of v, and keeps it unless a later version's is kept.
func (l *layer) entryFor(v version) *entry {
	entries := l.entries(v.Kind)
	for {
		old, e := l.load(v.Kind, v.Key), &entry{version: v}
		switch {
		case old.isOf(v.Item):
			return old
		case old == nil:
			if _, lost := entries.LoadOrStore(v.Key, e); lost {
				continue
			}
		default:
			e.lastGood.Store(l.servedFor(old))
			if !old.since.After(v.since) && !entries.CompareAndSwap(v.Key, old, e) {
				continue
			}
		}
		if _, held := l.current().Get(v.Kind, v.Key); !held { // the follower may have passed its deletion
			entries.CompareAndDelete(v.Key, e)
		}
		return e
	}
}

// servedFor returns e, or what was served in its place.
func (l *layer) servedFor(e *entry) *entry {
	if l.parses(e) {
		return e
	}
	return e.lastGood.Load()
}

// lastGood returns what to serve for an entry that does not parse, or nil: the
// later of the version last served and the one that the follower kept.
func (l *layer) lastGood(bad *entry) *entry {
	followed, served := l.followed.Load(), bad.lastGood.Load()
	kept, found := followed.lastGood(bad.ID())
	switch {
	case !found && holds(followed.raw, bad.Item):
		return nil
	case !found, served.isOf(kept.Item), served != nil && served.since.After(kept.since):
		return served
	}
	good := &entry{version: kept}
	bad.lastGood.Store(good)
	return good
}

// holds reports whether data has this version of an item.
func holds(data *store.Snapshot, item pipeline.Item) bool {
	held, found := data.Get(item.Kind, item.Key)
	return found && bytes.Equal(held.Object, item.Object)
}
