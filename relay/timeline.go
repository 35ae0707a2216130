package relay

import (
	"slices"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// The bounds of the history.
const (
	maxSteps     = 999
	maxStepBytes = 4 << 20 // of all steps together
)

// A timeline turns a pipeline's updates into states. Only Run touches it.
type timeline struct {
	latest     *state
	tombstones tombstones
	pages      pageCache
}

// advance returns the state for snapshot. The changes lead to it from the
// snapshot of the previous call.
func (t *timeline) advance(snapshot *store.Snapshot, name selector, changes []pipeline.Change) *state {
	previous := t.latest
	if previous != nil && previous.snapshot == snapshot && previous.selector == name {
		return previous
	}
	next := &state{snapshot: snapshot, selector: name, pages: &t.pages, documents: &documentCache{}}
	t.latest = next
	if previous == nil {
		next.seen = []string{next.selector.serverDigest()}
		return next
	}
	if next.selector == previous.selector { // only the upstream's selector has changed
		*next = *previous
		next.snapshot = snapshot
		return next
	}

	next.number = previous.number + 1
	next.seen = previous.seen[max(len(previous.seen)-maxSteps, 0):]
	next.seen = append(next.seen, next.selector.serverDigest()) // past the end of what earlier states read
	if step, ok := t.stepBetween(previous, next, changes); ok {
		next.steps = withStep(previous.steps, step)
	} else {
		t.tombstones = nil // the full transfer clears the clients' too
	}
	return next
}

// stepBetween fails if only a full transfer takes every client from one state to the next.
func (t *timeline) stepBetween(from, to *state, changes []pipeline.Change) (*step, bool) {
	if len(changes) == 0 && from.selector.served() != to.selector.served() {
		return nil, false // a version changed outside its object, which Diff does not list
	}
	s := &step{from: from.selector}
	for _, c := range changes {
		if s.size += encodedSize(c.Item); s.size > maxStepBytes {
			return nil, false
		}
		held, wasHeld := from.snapshot.Get(c.Kind, c.Key)
		if versionChecked(c.Kind) {
			var wins bool
			if c, wins = t.tombstones.winning(c, held, wasHeld); !wins {
				return nil, false
			}
			s.addsKey = s.addsKey || !wasHeld
		}
		s.changes = append(s.changes, c)
	}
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
