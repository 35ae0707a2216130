package flagpipe

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
)

// What bounds the history's memory.
const (
	maxEvents        = 128 // of changes, and as many of all other kinds
	maxListedChanges = 16
	maxListedKey     = 256 // bytes
)

// History returns the latest 128 change sets that changed an item and the latest
// 128 other events, together and oldest first. It has keys and versions, and no
// item's contents. An error that repeats is given once, and refreshes once a minute.
func (c *Composite) History() []Event {
	h := &c.publisher.history
	h.mu.Lock()
	kept := slices.Concat(h.transitions.entries, h.changes.entries)
	h.mu.Unlock()

	slices.SortFunc(kept, func(a, b entry) int { return cmp.Compare(a.serial, b.serial) })
	events := make([]Event, len(kept))
	for i, e := range kept {
		events[i] = e.clone()
	}
	return events
}

// A history keeps the latest events. The loop writes it, and any goroutine may read it.
type history struct {
	mu sync.Mutex
	// They are apart so that a burst of changes does not push out the transitions.
	transitions, changes ring
}

// add returns how many transitions have ever been kept.
func (h *history) add(e Event) (transitions int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := entry{serial: h.transitions.total + h.changes.total, Event: e}
	if e.Kind == EventChanges {
		h.changes.add(next)
	} else if !e.repeats(h.transitions.last()) {
		h.transitions.add(next)
	}
	return h.transitions.total
}

// repeats keeps an outage's retries from pushing out how it began.
func (e Event) repeats(last Event) bool {
	switch {
	case e.Kind != last.Kind:
		return false
	case e.Kind == EventRefresh:
		return e.Time.Sub(last.Time) < time.Minute
	default:
		return e.Kind == EventError && faultOf(e.Source, e.Err) == faultOf(last.Source, last.Err)
	}
}

// transitionsBetween returns those still kept between two totals.
func (h *history) transitionsBetween(from, to int) (events []Event) {
	if from == to {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := max(from, h.transitions.total-maxEvents); i < to; i++ {
		events = append(events, h.transitions.entries[i%maxEvents].clone())
	}
	return events
}

type entry struct {
	serial int
	Event
}

func (e entry) clone() Event {
	e.Changes = slices.Clone(e.Changes)
	return e.Event
}

// A ring keeps the last maxEvents entries added.
type ring struct {
	entries []entry
	total   int
}

func (r *ring) add(e entry) {
	if len(r.entries) < maxEvents {
		r.entries = append(r.entries, e)
	} else {
		r.entries[r.total%maxEvents] = e
	}
	r.total++
}

func (r *ring) last() Event {
	if r.total == 0 {
		return Event{}
	}
	return r.entries[(r.total-1)%maxEvents].Event
}

// eventOf reports false for a transition that is only logged.
func eventOf(t plan.Transition) (Event, bool) {
	e := Event{Time: t.At, Kind: EventKind(t.Kind), Source: t.Source, From: t.From, Err: t.Err, Until: t.Until}
	switch t.Kind {
	case plan.AttemptStarted, plan.BackingOff, plan.Delivering, plan.InitializationEnded, plan.CacheLate:
		return e, false
	case plan.AwaitingRecovery, plan.AwaitingRevival:
		e.Kind = EventWaiting
	case plan.FDv2Missing:
		e.Kind = EventSwitch
	}
	return e, true
}

// summarize returns the first few changes without their contents. It may reuse the list.
func summarize(changes []pipeline.Change) []pipeline.Change {
	if cap(changes) > maxListedChanges {
		changes = slices.Clone(changes[:min(len(changes), maxListedChanges)])
	}
	for i := range changes {
		c := &changes[i]
		c.Kind, c.Key, c.Object = pipeline.Kind(redact.Cut(string(c.Kind), maxListedKey)), redact.Cut(c.Key, maxListedKey), nil
	}
	return changes
}
