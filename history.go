package flagpipe

import (
	"sync"

	"github.com/flagpipe/flagpipe/internal/plan"
)

const maxEvents = 256

// A history keeps the latest events. The loop writes it, and any goroutine may read it.
type history struct {
	mu          sync.Mutex
	transitions ring
}

// add keeps t if it is one that an operator wants to know of. It returns how
// many transitions have ever been kept.
func (h *history) add(t plan.Transition) (total int) {
	e := Event{Time: t.At, Kind: EventKind(t.Kind), Source: t.Source, From: t.From, Err: t.Err, Until: t.Until}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch last := h.transitions.last(); t.Kind {
	case plan.AttemptStarted, plan.BackingOff, plan.Delivering, plan.InitializationEnded:
	case plan.AwaitingRecovery, plan.AwaitingRevival:
		e.Kind = EventWaiting
		h.transitions.add(e)
	case plan.FDv2Missing:
		e.Kind = EventSwitch
		h.transitions.add(e)
	case plan.Failed:
		// An outage's repeats must not push out how it began.
		if last.Kind != EventError || faultOf(last.Source, last.Err) != faultOf(e.Source, e.Err) {
			h.transitions.add(e)
		}
	default:
		h.transitions.add(e)
	}
	return h.transitions.total
}

// transitionsBetween returns those still kept between two totals.
func (h *history) transitionsBetween(from, to int) []Event {
	if from == to {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.transitions.between(from, to)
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

func (r *ring) between(from, to int) (events []Event) {
	for i := max(from, r.total-maxEvents); i < to; i++ {
		events = append(events, r.events[i%maxEvents])
	}
	return events
}
