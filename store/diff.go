package store

import (
	"cmp"
	"slices"

	"github.com/flagpipe/flagpipe/pipeline"
)

// Diff returns the changes that lead from earlier to s, sorted by kind and key:
// the items that are new or whose bytes differ, and a deletion, with the last
// version held, for each that is gone. A nil earlier counts as empty. An item
// whose Version alone differs is not listed.
func (s *Snapshot) Diff(earlier *Snapshot) []pipeline.Change {
	if earlier == nil {
		earlier = &Snapshot{}
	}
	changes := slices.Grow([]pipeline.Change(nil), max(s.size-earlier.size, 0))
	for i, now := range &s.limbs {
		if before := earlier.limbs[i]; now != before {
			changes = now.appendDiff(changes, before)
		}
	}
	slices.SortFunc(changes, func(a, b pipeline.Change) int {
		if a.Kind != b.Kind {
			return cmp.Compare(a.Kind, b.Kind)
		}
		return cmp.Compare(a.Key, b.Key)
	})
	return changes
}

func (l *limb) appendDiff(changes []pipeline.Change, earlier *limb) []pipeline.Change {
	for at := range fanout {
		now, before := l.branch(at), earlier.branch(at)
		for i := 0; now != before && i < fanout; i++ {
			if !now.leaf(i).is(before.leaf(i)) {
				changes = now.leaf(i).appendDiff(changes, before.leaf(i))
			}
		}
	}
	return changes
}

func (l leaf) appendDiff(changes []pipeline.Change, before leaf) []pipeline.Change {
	gone := len(before)
	for i := range l {
		e := &l[i]
		old := before.lookup(e, i)
		if old != nil {
			gone--
		}
		if !e.sameBytes(old) {
			changes = append(changes, pipeline.Change{Item: e.Item})
		}
	}
	for i := 0; gone > 0; i++ {
		if e := &before[i]; l.lookup(e, i) == nil {
			changes = append(changes, pipeline.Delete(e.Kind, e.Key, e.Version))
			gone--
		}
	}
	return changes
}
