package catalog

import (
	"maps"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// followed is what the follower knows of a layer. It never changes.
type followed struct {
	serial uint64 // counts from 1
	raw    *store.Snapshot
	// repairs has the last good version of each item in raw that does not parse, or nil.
	repairs  map[pipeline.ItemID]*version
	repaired *store.Snapshot
}

func (f *followed) lastGood(id pipeline.ItemID) (_ version, found bool) {
	switch good, repaired := f.repairs[id]; {
	case !repaired:
		return versionIn(f.raw, id.Kind, id.Key)
	case good == nil:
		return version{}, false
	default:
		return *good, true
	}
}

// followUnchecked takes the first data without parsing it: there are no earlier
// versions to keep.
func (l *layer) followUnchecked(first *store.Snapshot) {
	l.followed.Store(&followed{serial: l.followed.Load().serial + 1, raw: first, repaired: first})
}

// follow parses what has changed, and returns next with its repairs.
func (l *layer) follow(next *store.Snapshot) *store.Snapshot {
	before := l.followed.Load()
	if next == before.raw {
		return before.repaired
	}
	now := &followed{serial: before.serial + 1, raw: next, repairs: map[pipeline.ItemID]*version{}}
	maps.Copy(now.repairs, before.repairs)
	replacements := map[pipeline.ItemID]*entry{}
	for _, change := range next.Diff(before.raw) {
		if !model.Known(change.Kind) {
			continue
		}
		id := change.ID()
		var fresh *entry
		if v, held := versionIn(next, id.Kind, id.Key); held {
			fresh = &entry{version: v}
		}
		if fresh != nil && !l.parses(fresh) {
			now.repairs[id] = ifItParses(before.lastGood(id))
		} else {
			delete(now.repairs, id)
			if l.load(id.Kind, id.Key) != nil {
				replacements[id] = fresh
			}
		}
	}
	for id, fresh := range replacements { // only now, since reads may still need the old entries
		l.supersede(id, fresh)
	}

	repairs := pipeline.ChangeSet{Intent: pipeline.Partial, Selector: next.Selector()}
	for id, good := range now.repairs {
		change := pipeline.Delete(id.Kind, id.Key, 0)
		if good != nil {
			change = pipeline.Change{Item: good.Item}
		}
		repairs.Changes = append(repairs.Changes, change)
	}
	now.repaired = next.Apply(repairs)
	l.followed.Store(now)
	return now.repaired
}

// ifItParses returns nil unless v was found and parses. The first data was not checked.
func ifItParses(v version, found bool) *version {
	if !found {
		return nil
	}
	if _, err := model.Parse(v.Item); err != nil {
		return nil
	}
	return &v
}

// supersede frees the entry of an item that has changed. An item that is being read
// gets the fresh entry, which is nil for a deletion. Any other is not kept parsed.
func (l *layer) supersede(id pipeline.ItemID, fresh *entry) {
	switch old := l.load(id.Kind, id.Key); {
	case old == nil || holds(l.current(), old.Item):
	case fresh == nil:
		l.entries(id.Kind).CompareAndDelete(id.Key, old)
	case !old.since.After(fresh.since):
		l.entries(id.Kind).CompareAndSwap(id.Key, old, fresh)
	}
}
