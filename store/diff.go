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
	for at, now := range &s.branches {
		if before := earlier.branches[at]; now != before {
			for i := range fanout {
				changes = now.leaf(i).appendDiff(changes, before.leaf(i))
			}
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

func (l leaf) appendDiff(changes []pipeline.Change, before leaf) []pipeline.Change {
	if l.is(before) {
		return changes
	}
	for i := range l {
		if e := &l[i]; !e.sameBytes(before.lookup(e)) {
			changes = append(changes, pipeline.Change{Item: e.Item})
		}
	}
	for i := range before {
		if e := &before[i]; l.lookup(e) == nil {
			changes = append(changes, pipeline.Delete(e.Kind, e.Key, e.Version))
		}
	}
	return changes
}
