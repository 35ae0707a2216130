// Package store holds flag data as immutable snapshots.
//
// Applying a change set makes a new [Snapshot] that shares all that did not
// change with the old one. Readers therefore need no lock, a one-key change
// copies a few kilobytes however large the store is, and [Snapshot.Diff] skips
// whatever two snapshots share.
package store

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A Snapshot is a set of items, the selector that names it, and its record. It never
// changes, and is safe for concurrent use. The zero value is empty.
type Snapshot struct {
	limbs    [fanout]*limb
	size     int
	selector pipeline.Selector
	record   pipeline.Provenance

	relayed *Snapshot // or nil; see RelayOverrides

	base, overrides *Snapshot // both nil unless overrides are in force

	lastMerge atomic.Pointer[merge] // for a snapshot that is used as overrides
}

var _ pipeline.View = (*Snapshot)(nil)

// Get returns an item, and whether it is there. The item's bytes are shared
// and must not be changed.
func (s *Snapshot) Get(kind pipeline.Kind, key string) (pipeline.Item, bool) {
	h := hashOf(key)
	l := s.leaf(h.cell())
	if i, found := l.find(h, kind, key); found {
		return l[i].Item, true
	}
	return pipeline.Item{}, false
}

// An Origin says where an item came from.
type Origin struct {
	// Source is the name of the source that delivered it, or "cache".
	Source string
	// Since is when this version was first held.
	Since time.Time
}

// Origin returns what [Snapshot.ApplyFrom] recorded for an item, if anything.
func (s *Snapshot) Origin(kind pipeline.Kind, key string) (Origin, bool) {
	h := hashOf(key)
	l := s.leaf(h.cell())
	if i, found := l.find(h, kind, key); found && l[i].origin != nil {
		return *l[i].origin, true
	}
	return Origin{}, false
}

// All yields every item, in no particular order.
func (s *Snapshot) All() iter.Seq[pipeline.Item] {
	return func(yield func(pipeline.Item) bool) {
		for l := range s.leaves() {
			for i := range l {
				if !yield(l[i].Item) {
					return
				}
			}
		}
	}
}

// Len counts the items of all kinds.
func (s *Snapshot) Len() int { return s.size }

// Selector returns the selector of the last Full or Partial applied. It is empty
// while overrides are in force, since no server has that data.
func (s *Snapshot) Selector() pipeline.Selector { return s.selector }

// Provenance says whose flags these are, and how recent. Overrides do not change it.
func (s *Snapshot) Provenance() pipeline.Provenance { return s.WithoutOverrides().record }

// Full returns the data without overrides as a change set, to be stored or passed on.
func (s *Snapshot) Full() pipeline.ChangeSet {
	s = s.WithoutOverrides()
	return pipeline.ChangeSet{Intent: pipeline.Full, Changes: s.Diff(nil), Selector: s.selector, Provenance: s.record.AsCopy()}
}

// SameItems reports whether s was made from other with no change to an item or the selector,
// as by a confirmation. It reads no item, so it may be false for equal data that came another way.
func (s *Snapshot) SameItems(other *Snapshot) bool {
	if s == nil || other == nil || s.overrides != other.overrides {
		return s == other
	}
	s, other = s.WithoutOverrides(), other.WithoutOverrides()
	return s.limbs == other.limbs && s.selector == other.selector && s.relayed == other.relayed
}
