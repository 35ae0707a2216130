package relay

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A step is the changes from one state to the next.
type step struct {
	from    name
	changes []*sharedChange // in the order in which they are sent
	size    int
	// needsHistory means that it suits only a client with a known history: it adds a key.
	needsHistory bool
}

// A sharedChange is encoded once in each format, for every delta that has it.
type sharedChange struct {
	pipeline.Change
	stateNumber int // of the state that it led to

	encodings [deltaFormats]struct {
		once  sync.Once
		chunk *chunk
	}
}

func (c *sharedChange) in(f format) *chunk {
	e := &c.encodings[f]
	e.once.Do(func() { e.chunk = &chunk{plain: f.appendChange(make([]byte, 0, encodedSize(c.Item)), c.Change)} })
	return e.chunk
}

// A delta is the changes that came after a client's state. Its list may have earlier ones, which it skips.
type delta struct {
	format  format
	changes []*sharedChange
	after   int // the number of that state
}

// delta has the last change to each item in the last n steps.
func (s *state) delta(f format, n int) delta {
	d := delta{format: f, after: s.number - n}
	switch {
	case n == 1: // the usual case, which should not cost a merge of all the steps
		d.changes = s.steps[len(s.steps)-1].changes
	case n > 1:
		d.changes = s.latestChanges()
	}
	return d
}

func (d delta) chunks(yield func(*chunk) bool) {
	for _, c := range d.changes {
		if c.stateNumber > d.after && !yield(c.in(d.format)) {
			return
		}
	}
}

// latestChanges returns the last change to each item in all the steps. Every delta
// is a part of this one list, however far behind its client is.
func (s *state) latestChanges() []*sharedChange {
	s.mergeOnce.Do(func() {
		last := map[pipeline.ItemID]*sharedChange{}
		for _, step := range s.steps {
			for _, c := range step.changes {
				last[c.ID()] = c
			}
		}
		s.merged = slices.SortedFunc(maps.Values(last), compareChanges)
	})
	return s.merged
}

// compareChanges puts a segment before the flags that may use it, and its deletion
// after them, because FDv1 clients apply changes one at a time.
func compareChanges(a, b *sharedChange) int {
	return cmp.Or(cmp.Compare(rank(a.Change), rank(b.Change)), a.ID().Compare(b.ID()))
}

func rank(c pipeline.Change) int {
	switch segment := c.Kind == pipeline.KindSegment; {
	case segment && !c.Deleted:
		return 0
	case !c.Deleted:
		return 1
	case !segment:
		return 2
	default:
		return 3
	}
}
