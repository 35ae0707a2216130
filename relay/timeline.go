package relay

import (
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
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
	content    [2]name // of the latest state's items and overrides, before any version was raised
	revision   int     // in the latest state's selector
	screen     *screen
	raiser     raiser
	tombstones tombstones
	pages      pageCache
}

// advance returns the state for snapshot.
func (t *timeline) advance(snapshot *store.Snapshot) *state {
	content := [2]name{nameOf(snapshot), nameOf(snapshot.Overrides())} // an override may equal the item that it hides
	revision := snapshot.Provenance().Revision
	if content == t.content {
		if revision != t.revision { // the data has changed and changed back, unseen, and the selector must show that
			t.revision, t.latest = revision, t.latest.withSelector(selectorOf(t.latest.name, snapshot))
		}
		return t.latest
	}
	t.content, t.revision = content, revision
	server, overrides, faults := t.screen.pass(snapshot)
	raised, lifted, justLifted := t.raiser.follow(server, overrides)
	name := content[0].with(raised)
	next := &state{
		name: name, selector: selectorOf(name, snapshot), versionSum: snapshot.WithoutOverrides().VersionSum(),
		served: server.Apply(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: raised}), faults: faults, pages: &t.pages,
	}
	if len(lifted) > 0 {
		next.lifting = t.latest.lifting
		next.lifting.changes, next.lifting.selector = lifted, selectorOf(name.with(lifted), snapshot)
	}
	if justLifted {
		next.lifting.at, next.lifting.stateNumber = time.Now(), t.latest.number+1
	}
	t.add(next)
	return next
}

// add makes next the latest state, and finds the step to it.
func (t *timeline) add(next *state) {
	previous := t.latest
	t.latest = next
	if previous == nil {
		next.seen = []name{next.name}
		return
	}

	next.number = previous.number + 1
	next.seen = previous.seen[max(len(previous.seen)-maxSteps, 0):]
	next.seen = append(next.seen, next.name) // past the end of what earlier states read
	if step, ok := t.stepBetween(previous, next); ok {
		next.steps = withStep(previous.steps, step)
	} else {
		t.tombstones = nil // the full transfer clears the clients' too
	}
}

// stepBetween fails if only a full transfer takes every client from one state to the next.
func (t *timeline) stepBetween(from, to *state) (*step, bool) {
	if to.lifting.stateNumber == to.number {
		return nil, false // a raised version, even a deletion's, would hide the server's next change
	}
	s := &step{from: from.name}
	for _, c := range to.served.Diff(from.served) {
		s.size += encodedSize(c.Item)
		if s.size > maxStepBytes {
			return nil, false
		}
		held, wasHeld := from.served.Get(c.Kind, c.Key)
		if sdkcheck.Known(c.Kind) {
			var wins bool
			if c, wins = t.tombstones.winning(c, held, wasHeld); !wins {
				return nil, false
			}
			s.needsHistory = s.needsHistory || !wasHeld && c.Version < label.FirstRaised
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
