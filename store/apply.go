package store

import (
	"math"
	"slices"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

// Apply returns the snapshot that set leads to, with set's Provenance, and leaves s as
// it was. If that changes nothing, or the intent is invalid, the result is s itself.
func (s *Snapshot) Apply(set pipeline.ChangeSet) *Snapshot { return s.apply(set, nil) }

// ApplyFrom is [Snapshot.Apply], and records origin for the items that set changes.
func (s *Snapshot) ApplyFrom(set pipeline.ChangeSet, origin Origin) *Snapshot {
	return s.apply(set, &origin)
}

func (s *Snapshot) apply(set pipeline.ChangeSet, origin *Origin) *Snapshot {
	switch set.Intent {
	case pipeline.Full, pipeline.Partial:
	case pipeline.None:
		set.Intent, set.Changes, set.Selector = pipeline.Partial, nil, s.selector
	default:
		return s
	}
	next := Snapshot{limbs: s.limbs, size: s.size, selector: set.Selector, record: set.Provenance, relayed: s.relayed}
	if set.Selector.State == "" {
		next.selector = pipeline.Selector{}
	}

	// Room on the stack for the usual small change, and for a usual leaf.
	edits := sortedEdits(make([]edit, 0, 8), set.Changes)
	scratch := make(leaf, 0, 48)

	for at := cell(0); at < cells; at++ {
		if set.Intent == pipeline.Partial {
			if len(edits) == 0 {
				break
			}
			at = edits[0].cell() // a Partial skips the leaves that it does not touch
		}
		held := s.leaf(at)
		scratch = scratch[:0]
		if set.Intent == pipeline.Partial {
			scratch = append(scratch, held...)
		}
		for ; len(edits) > 0 && edits[0].cell() == at; edits = edits[1:] {
			scratch = scratch.with(edits[0].hash(), &set.Changes[edits[0].index()], origin)
		}
		if !scratch.adopt(held) {
			next.setLeaf(s, at, scratch)
		}
	}
	if next.limbs == s.limbs && next.selector == s.selector && next.record == s.record {
		return s
	}
	return &next
}

// setLeaf puts a copy of l in a snapshot that is being built from parent.
func (s *Snapshot) setLeaf(parent *Snapshot, at cell, l leaf) {
	shared := parent.limbs[at.limb()]
	if s.limbs[at.limb()] == shared {
		s.limbs[at.limb()] = shared.clone()
	}
	own := s.limbs[at.limb()]
	if b := shared.branch(at.branch()); own[at.branch()] == b {
		own[at.branch()] = b.clone()
	}
	b, i := own[at.branch()], at.leaf()
	s.size += len(l) - len(b.leaves[i])
	b.leaves[i] = append(leaf(nil), l...)
	b.sums.invalidate(i)
}

// with applies one change, in place.
func (l leaf) with(h hash, c *pipeline.Change, origin *Origin) leaf {
	i, found := l.find(h, c.Kind, c.Key)
	switch {
	case c.Deleted && found:
		return slices.Delete(l, i, i+1)
	case c.Deleted:
		return l
	case !found:
		l = append(l, entry{})
		copy(l[i+1:], l[i:])
	}
	l[i] = entry{hash: h, origin: origin, Item: c.Item}
	return l
}

// adopt makes l share held's bytes wherever they are equal, so that a repeated
// Full leaves one copy in memory. It reports whether the leaves are equal.
func (l leaf) adopt(held leaf) bool {
	equal := len(l) == len(held)
	for i := range l {
		e := &l[i]
		switch old := held.lookup(e, i); {
		case !e.sameBytes(old):
			equal = false
		case e.Version != old.Version:
			e.Object, equal = old.Object, false
			if label.Version(e.Item) == label.Version(old.Item) {
				e.origin = old.origin // only the payload's version is new
			}
		default:
			*e = *old
		}
	}
	return equal
}

// An edit is a change's hash above its index. Sorted, edits are grouped by leaf
// and changes to one key keep their order.
type edit uint64

func (e edit) hash() hash { return hash(e >> 32) }
func (e edit) index() int { return int(e & math.MaxUint32) }
func (e edit) cell() cell { return e.hash().cell() }

func sortedEdits(edits []edit, changes []pipeline.Change) []edit {
	edits = slices.Grow(edits, len(changes))
	for i := range changes {
		edits = append(edits, edit(hashOf(changes[i].Key))<<32|edit(i))
	}
	slices.Sort(edits)
	return edits
}
