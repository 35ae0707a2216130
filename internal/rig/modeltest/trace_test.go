package modeltest

import (
	"fmt"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A trace is all that was seen from outside while a schedule was played.
type trace struct {
	instants []instant
	// calm is the view long after the last fault, unless Run was stopped early.
	calm *view
	// endless means that things were still happening after maxInstants.
	endless bool

	prompt   watched   // a watcher that reads at once, from before Run
	watchers []watched // the schedule's
	states   []data    // the server's, by version
}

// An instant is what happened at one time, and how things stood when every
// goroutine had blocked again.
type instant struct {
	at      time.Duration // since Run was called, like all times here
	events  []event
	stopped bool   // Run's context ended, in a race with the events
	shown   []data // by the prompt watcher's updates
	view    view
}

type view struct {
	status           flagpipe.Status
	recoversAt       time.Duration
	data             data // without the overrides
	served           data
	cacheHasOverride bool
	lastApplied      tag
	run              outcome
	waitReady        outcome
}

// An outcome is how a blocking call ended.
type outcome string

const (
	blocked   outcome = "blocked"
	succeeded outcome = "nil"
	exhausted outcome = "ErrExhausted"
	failed    outcome = "another error"
)

type event struct {
	kind     eventKind
	attempt  int
	source   int               // started
	selector pipeline.Selector // started
	result   taggedResult      // sent, sentLate
	fault    fault             // sent, sentLate, returned
	act      act               // acted
	actID    int               // acted, refreshed
	failed   bool              // refreshed
}

type eventKind string

const (
	called    eventKind = "Run called"
	started   eventKind = "started"
	sent      eventKind = "sent"
	cancelled eventKind = "saw its context end"
	sentLate  eventKind = "sent late"
	returned  eventKind = "returned"
	acted     eventKind = "operator"
	refreshed eventKind = "Refresh returned"
)

// story tells the last few instants up to a time.
func (t *trace) story(r *rules, until time.Duration) string {
	end := 0
	for end < len(t.instants) && t.instants[end].at <= until {
		end++
	}
	var b strings.Builder
	for _, in := range t.instants[max(end-25, 0):end] {
		fmt.Fprintf(&b, "%v\n", in.at)
		for _, e := range in.events {
			fmt.Fprintf(&b, "    %s\n", e.describe(r))
		}
		if in.stopped {
			b.WriteString("    stop\n")
		}
		s := in.view.status
		fmt.Fprintf(&b, "    = %s ready=%t source=%q fallback=%t %v error=%v\n", s.State, s.Ready, s.Source, s.Fallback, in.view.data, s.LastError)
	}
	return b.String()
}

func (e event) describe(r *rules) string {
	text := fmt.Sprintf("#%d %s", e.attempt, e.kind)
	switch e.kind {
	case called:
		return string(called)
	case acted, refreshed:
		return fmt.Sprintf("%s: %d %+v", e.kind, e.actID, e.act)
	case started:
		return fmt.Sprintf("%s: %s from @%s", text, r.names[e.source], e.selector.State)
	}
	if set := e.result.Data; set != nil {
		text += fmt.Sprintf(" %v@%s %s", set.Intent, set.Selector.State, orderIn(*set))
	}
	if e.fault.Kind != noFault {
		text += fmt.Sprintf(" error%+v", e.fault)
	}
	if e.result.Fallback != nil {
		text += fmt.Sprintf(" directive%+v", *e.result.Fallback)
	}
	return text
}
