// Package history tells people what a pipeline has done: it keeps the latest events,
// and writes the plan's transitions as log lines.
package history

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	maxEvents = 128 // of changes, and as many of all other kinds
	// MaxListed is how many changes an event lists.
	MaxListed    = 16
	maxListedKey = 256 // bytes
)

// The kinds of event that are not transitions of the plan.
const (
	Changes   plan.Kind = "changes"
	Overrides plan.Kind = "overrides"
	Hidden    plan.Kind = "hidden-change"
	Key       plan.Kind = "key"
	KeyFailed plan.Kind = "key-refused"
	waiting   plan.Kind = "waiting"
)

// An Event mirrors package flagpipe's, which documents it.
type Event struct {
	plan.Transition
	Count   int
	Changes []pipeline.Change
	Intent  pipeline.Intent

	serial int
}

// NewEvent returns an event that lists the first few changes, without their contents.
// It may change the list.
func NewEvent(kind plan.Kind, at time.Time, source string, changes []pipeline.Change) Event {
	e := Event{Transition: plan.Transition{Kind: kind, At: at, Source: source}, Count: len(changes), Changes: changes}
	if cap(changes) > MaxListed {
		e.Changes = slices.Clone(changes[:min(len(changes), MaxListed)])
	}
	for i := range e.Changes {
		c := &e.Changes[i]
		c.Kind, c.Key, c.Object = pipeline.Kind(redact.Cut(string(c.Kind), maxListedKey)), redact.Cut(c.Key, maxListedKey), nil
	}
	return e
}

// Names returns the listed items as "kind/key".
func (e Event) Names() (names []string) {
	for _, c := range e.Changes {
		names = append(names, string(c.Kind)+"/"+c.Key)
	}
	return names
}

// A History keeps the latest events. The loop writes it, and any goroutine may read it.
// The zero value is empty.
type History struct {
	mu sync.Mutex
	// They are apart so that a burst of changes does not push out the other events.
	others, changes ring
}

// Add keeps e, unless it repeats the event before it.
func (h *History) Add(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e.serial = h.others.total + h.changes.total
	if e.Kind == Changes {
		h.changes.add(e)
	} else if !e.repeats(h.others.last()) {
		h.others.add(e)
	}
}

// AddTransition keeps t, unless it is of a kind that is only logged.
func (h *History) AddTransition(t plan.Transition) {
	var kept bool
	if t.Kind, kept = publicKind(t.Kind); kept {
		h.Add(Event{Transition: t})
	}
}

func publicKind(kind plan.Kind) (_ plan.Kind, kept bool) {
	switch kind {
	case plan.AttemptStarted, plan.BackingOff, plan.Delivering, plan.InitializationEnded, plan.CacheLate, plan.BackupFailed:
		return kind, false
	case plan.AwaitingRecovery, plan.AwaitingRevival:
		return waiting, true
	case plan.FDv2Missing:
		return plan.Switched, true
	default:
		return kind, true
	}
}

// repeats keeps an outage's retries from pushing out how it began.
func (e Event) repeats(last Event) bool {
	switch {
	case e.Kind != last.Kind:
		return false
	case e.Kind == plan.Refreshing:
		return e.At.Sub(last.At) < time.Minute
	default:
		return e.Kind == plan.Failed && faultOf(e.Source, e.Err) == faultOf(last.Source, last.Err)
	}
}

// All returns the events kept, oldest first. They share their lists with the history.
func (h *History) All() []Event {
	h.mu.Lock()
	all := slices.Concat(h.others.events, h.changes.events)
	h.mu.Unlock()
	slices.SortFunc(all, func(a, b Event) int { return cmp.Compare(a.serial, b.serial) })
	return all
}

// Mark counts the events ever kept, other than changes. Only the writer may call it.
func (h *History) Mark() int { return h.others.total }

// Between returns those still kept between two marks.
func (h *History) Between(from, to int) (events []Event) {
	if from >= to {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := max(from, h.others.total-maxEvents); i < to; i++ {
		events = append(events, h.others.events[i%maxEvents])
	}
	return events
}

// A ring keeps the last maxEvents events added.
type ring struct {
	events []Event
	total  int
}

func (r *ring) add(e Event) {
	if len(r.events) < maxEvents {
		r.events = append(r.events, e)
	} else {
		r.events[r.total%maxEvents] = e
	}
	r.total++
}

func (r *ring) last() Event {
	if r.total == 0 {
		return Event{}
	}
	return r.events[(r.total-1)%maxEvents]
}
