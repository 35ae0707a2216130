package protocol

import "github.com/flagpipe/flagpipe/pipeline"

const blockSize = 1024

// A changeList collects changes in blocks and joins them once. Growing one slice
// would leave up to four times a large transfer's list behind as garbage.
type changeList struct {
	blocks [][]pipeline.Change
	last   []pipeline.Change
}

func (l *changeList) add(c pipeline.Change) {
	if len(l.last) >= blockSize && len(l.last) == cap(l.last) {
		l.blocks = append(l.blocks, l.last)
		l.last = make([]pipeline.Change, 0, blockSize)
	}
	l.last = append(l.last, c)
}

// addAll keeps changes, without copying them.
func (l *changeList) addAll(changes []pipeline.Change) {
	l.blocks, l.last = append(l.blocks, l.last), changes
}

func (l *changeList) join() []pipeline.Change {
	if l.blocks == nil {
		return l.last
	}
	size := len(l.last)
	for _, block := range l.blocks {
		size += len(block)
	}
	joined := make([]pipeline.Change, 0, size) // under -race, slices.Concat allocates it twice
	for _, block := range l.blocks {
		joined = append(joined, block...)
	}
	return append(joined, l.last...)
}

// withoutDeletions carries out the deletions inside a Full, in place, so that
// stages see a plain list of items.
func withoutDeletions(changes []pipeline.Change) []pipeline.Change {
	deletions := 0
	for i := range changes {
		if changes[i].Deleted {
			deletions++
		}
	}
	if deletions == 0 {
		return changes
	}
	lastDeleted := make(map[pipeline.ItemID]int, deletions)
	for i := range changes {
		if c := &changes[i]; c.Deleted {
			lastDeleted[c.ID()] = i
		}
	}
	kept := changes[:0]
	for i, c := range changes {
		if at, deleted := lastDeleted[c.ID()]; !deleted || at < i {
			kept = append(kept, c)
		}
	}
	return kept
}
