package relay

import (
	"slices"
	"strings"
	"sync"

	"github.com/flagpipe/flagpipe/store"
)

// A state is the data at one moment, and the ways to it from earlier states.
// Its caches aside, it never changes.
type state struct {
	number     int // counts this process's states; a name may come round again
	name       name
	selector   selector
	versionSum int64           // of the server's data
	served     *store.Snapshot // see screen
	faults     faults
	lifting    lifting

	steps []*step // the latest that led here, with no full transfer between them
	seen  []name  // of this state and those before it

	documents documentCache
	pages     *pageCache
	mergeOnce sync.Once
	merged    []*sharedChange // see latestChanges
}

func (s *state) withSelector(to selector) *state {
	return &state{
		number: s.number, name: s.name, selector: to, versionSum: s.versionSum, served: s.served, faults: s.faults,
		lifting: s.lifting, steps: s.steps, seen: s.seen, pages: s.pages,
	}
}

// A position is what the relay knows of a client's data.
type position struct {
	// behind counts the states between the client's and the latest, or is unplaced.
	behind int
	// knownHistory holds once this process has sent the client a full transfer. A
	// selector does not tell which deletions the client remembers.
	knownHistory bool
}

// unplaced stands for a client whose data is none of the recent states.
const unplaced = -1

// place finds the position of a client. One that may hold either of two states is
// placed at the earlier, since the delta from there suits both.
func (s *state) place(c claim) position {
	basis, lastEvent := s.stepsFrom(c.basis.name()), s.stepsFrom(c.newest().name())
	if basis == unplaced || lastEvent == unplaced {
		return position{behind: unplaced}
	}
	return position{behind: max(basis, lastEvent)}
}

func (s *state) stepsFrom(earlier name) int {
	if earlier == s.name {
		return 0
	}
	for i, step := range slices.Backward(s.steps) {
		if step.from == earlier {
			return len(s.steps) - i
		}
	}
	return unplaced
}

// hasHad reports whether s or a recent state before it had this data from the server.
func (s *state) hasHad(serverDigest string) bool {
	return slices.ContainsFunc(s.seen, func(n name) bool { return strings.HasSuffix(string(n), serverDigest) })
}

// needsFull reports whether there is no delta that is sure to suit a client at p.
func (s *state) needsFull(p position) bool {
	if p.behind == unplaced || p.behind > len(s.steps) {
		return true
	}
	return !p.knownHistory && slices.ContainsFunc(s.steps[len(s.steps)-p.behind:], func(s *step) bool { return s.needsHistory })
}
