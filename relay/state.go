package relay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A state is the data at one moment, and the ways to it from earlier states.
// Its caches aside, it never changes.
type state struct {
	number   int // counts this process's states; a selector may come round again
	selector selector
	snapshot *store.Snapshot

	steps []*step  // the latest that led here, with no full transfer between them
	seen  []string // the server digests of this state and those before it

	documents *documentCache
	pages     *pageCache
}

// A step is the changes from one state to the next. A client that checks
// versions takes them all, if its tombstones came from this process.
type step struct {
	from    selector
	changes []pipeline.Change
	addsKey bool
	size    int
}

// A position is what the relay knows of a client's data.
type position struct {
	// behind counts the states between the client's and the latest, or is unplaced.
	behind int
	// knownTombstones holds once this process has sent the client a full transfer.
	// A selector does not tell which deletions came before it, or from which replica.
	knownTombstones bool
}

// unplaced stands for a client whose data is none of the recent states.
const unplaced = -1

// place finds the position of a client that holds basis.
func (s *state) place(basis selector) position {
	if basis == s.selector {
		return position{}
	}
	for i, step := range slices.Backward(s.steps) {
		if step.from == basis {
			return position{behind: len(s.steps) - i}
		}
	}
	return position{behind: unplaced}
}

// hasHad reports whether s or a recent state before it had this data from the server.
func (s *state) hasHad(serverDigest string) bool { return slices.Contains(s.seen, serverDigest) }

// needsFull reports whether a client at p could drop a change of the delta, or there is none.
func (s *state) needsFull(p position) bool {
	if p.behind == unplaced || p.behind > len(s.steps) {
		return true
	}
	return !p.knownTombstones && slices.ContainsFunc(s.steps[len(s.steps)-p.behind:], func(s *step) bool { return s.addsKey })
}

// delta merges the last n steps into one change for each item. FDv1 clients
// apply them one at a time, so a segment comes before the flags that may use
// it, and goes after them.
func (s *state) delta(n int) []pipeline.Change {
	last := map[pipeline.ItemID]pipeline.Change{}
	for _, step := range s.steps[len(s.steps)-n:] {
		for _, c := range step.changes {
			last[c.ID()] = c
		}
	}
	return slices.SortedFunc(maps.Values(last), func(a, b pipeline.Change) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), compareItems(a.Item, b.Item))
	})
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

func compareItems(a, b pipeline.Item) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
}
