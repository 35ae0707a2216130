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
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	maxEvents = 128 // of changes, and as many of all other kinds
	// MaxListed is how many changes an event lists.
	MaxListed    = 16
	maxListedKey = 256 // bytes
)

// NewEvent returns an event that lists the first few changes, without their contents.
// It may change the list.
func NewEvent(kind monitor.EventKind, at time.Time, source string, changes []pipeline.Change) monitor.Event {
	e := monitor.Event{Kind: kind, Time: at, Source: source, Count: len(changes), Changes: changes}
	if cap(changes) > MaxListed {
		e.Changes = slices.Clone(changes[:min(len(changes), MaxListed)])
	}
	for i := range e.Changes {
		c := &e.Changes[i]
		c.Kind, c.Key, c.Object = pipeline.Kind(redact.Cut(string(c.Kind), maxListedKey)), redact.Cut(c.Key, maxListedKey), nil
	}
	return e
}

// Names returns an event's listed items as "kind/key".
func Names(e monitor.Event) (names []string) {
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

// A kept event has a serial number, which orders those of the two rings.
type kept struct {
	monitor.Event
	serial int
}

// Add keeps e, unless it repeats the event before it.
func (h *History) Add(e monitor.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if next := (kept{e, h.others.total + h.changes.total}); e.Kind == monitor.Changed {
		h.changes.add(next)
	} else if !repeats(e, h.others.last()) {
		h.others.add(next)
	}
}

// AddTransition keeps t, unless it is of a kind that is only logged.
func (h *History) AddTransition(t plan.Transition) {
	if kind, isKept := publicKind(t.Kind); isKept {
		h.Add(monitor.Event{Time: t.At, Kind: kind, Source: t.Source, From: t.From, Err: t.Err, Until: t.Until})
	}
}

func publicKind(kind monitor.EventKind) (_ monitor.EventKind, isKept bool) {
	switch kind {
	case plan.AttemptStarted, plan.BackingOff, plan.Delivering, plan.InitializationEnded, plan.CacheLate, plan.BackupFailed:
		return kind, false
	case plan.AwaitingRecovery, plan.AwaitingRevival:
		return monitor.Waiting, true
	case plan.FDv2Missing:
		return monitor.Switched, true
	default:
		return kind, true
	}
}

// repeats keeps an outage's retries from pushing out how it began.
func repeats(e, last monitor.Event) bool {
	switch {
	case e.Kind != last.Kind:
		return false
	case e.Kind == monitor.Refreshing:
		return e.Time.Sub(last.Time) < time.Minute
	default:
		return e.Kind == monitor.Failed && faultOf(e.Source, e.Err) == faultOf(last.Source, last.Err)
	}
}

// All returns the events kept, oldest first.
func (h *History) All() (events []monitor.Event) {
	h.mu.Lock()
	all := slices.Concat(h.others.events, h.changes.events)
	h.mu.Unlock()
	slices.SortFunc(all, func(a, b kept) int { return cmp.Compare(a.serial, b.serial) })
	for _, e := range all {
		events = append(events, e.clone())
	}
	return events
}

// clone gives a caller an event that it may change.
func (e kept) clone() monitor.Event {
	e.Changes = slices.Clone(e.Changes)
	return e.Event
}

// Mark counts the events ever kept, other than changes. Only the writer may call it.
func (h *History) Mark() int { return h.others.total }

// Between returns those still kept between two marks.
func (h *History) Between(from, to int) (events []monitor.Event) {
	if from >= to {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := max(from, h.others.total-maxEvents); i < to; i++ {
		events = append(events, h.others.events[i%maxEvents].clone())
	}
	return events
}

// A ring keeps the last maxEvents events added.
type ring struct {
	events []kept
	total  int
}

func (r *ring) add(e kept) {
	if len(r.events) < maxEvents {
		r.events = append(r.events, e)
	} else {
		r.events[r.total%maxEvents] = e
	}
	r.total++
}

func (r *ring) last() monitor.Event {
	if r.total == 0 {
		return monitor.Event{}
	}
	return r.events[(r.total-1)%maxEvents].Event
}
