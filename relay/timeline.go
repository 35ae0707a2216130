package relay

import (
	"slices"

	"github.com/flagpipe/flagpipe/store"
)

// The bounds of the history.
const (
	maxSteps     = 999
	maxStepBytes = 4 << 20 // of all steps together
)

// A timeline turns a pipeline's snapshots into states. Only Run touches it.
type timeline struct {
	latest     *state
	screen     *screen
	tombstones tombstones
	pages      pageCache
}

// advance returns the state for snapshot.
func (t *timeline) advance(snapshot *store.Snapshot) *state {
	previous, name := t.latest, nameOf(snapshot)
	if previous != nil && previous.name == name {
		return previous // only the status, or the upstream's selector, has changed
	}
	next := &state{name: name, selector: selectorOf(snapshot), versionSum: snapshot.WithoutOverrides().VersionSum(), pages: &t.pages}
	next.served, next.faults = t.screen.pass(snapshot)
	t.latest = next
	if previous == nil {
		next.seen = []string{name.serverDigest()}
		return next
	}

	next.number = previous.number + 1
	next.seen = previous.seen[max(len(previous.seen)-maxSteps, 0):]
	next.seen = append(next.seen, name.serverDigest()) // past the end of what earlier states read
	if step, ok := t.stepBetween(previous, next); ok {
		next.steps = withStep(previous.steps, step)
	} else {
		t.tombstones = nil // the full transfer clears the clients' too
	}
	return next
}

// stepBetween fails if only a full transfer takes every client from one state to the next.
func (t *timeline) stepBetween(from, to *state) (*step, bool) {
	s := &step{from: from.name}
	for _, c := range to.served.Diff(from.served) {
		if s.size += encodedSize(c.Item); s.size > maxStepBytes {
			return nil, false
		}
		held, wasHeld := from.served.Get(c.Kind, c.Key)
		if versionChecked(c.Kind) {
			var wins bool
			if c, wins = t.tombstones.winning(c, held, wasHeld); !wins {
				return nil, false
			}
			s.needsHistory = s.needsHistory || !wasHeld
		}
		s.changes = append(s.changes, &sharedChange{Change: c, stateNumber: to.number})
	}
	slices.SortFunc(s.changes, compareChanges)
	return s, true
}

// withStep returns a new list that ends on last and is within the bounds.
func withStep(steps []*step, last *step) []*step {
	first, size := len(steps), last.size
	for first > 0 && len(steps)-first+1 < maxSteps && size+steps[first-1].size <= maxStepBytes {
		first--
		size += steps[first].size
	}
	return slices.Concat(steps[first:], []*step{last})
}
