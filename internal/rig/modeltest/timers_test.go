package modeltest

import (
	"fmt"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
)

// A window is when a timer may ring, ends included. Without jitter it is a point.
type window struct{ from, to time.Duration }

var off = window{never, never}

func (w window) String() string {
	switch {
	case w == off:
		return "never"
	case w.from == w.to:
		return w.from.String()
	default:
		return fmt.Sprintf("[%v, %v]", w.from, w.to)
	}
}

func later(a, b window) window { return window{max(a.from, b.from), max(a.to, b.to)} }

func (m *model) after(d time.Duration) window { return m.between(d, d) }

func (m *model) between(from, to time.Duration) window { return window{m.now + from, m.now + to} }

// A timer is something that the Composite does by itself.
type timer struct {
	at   window
	ring func(*model)
}

// timers has no order: of two that tie, either may ring first.
func (m *model) timers() []timer {
	timers := []timer{{m.attempt.abandonAt, (*model).abandon}}
	if !m.running() {
		return timers
	}
	timers = append(timers, timer{m.recoversAt, (*model).recover}, timer{m.turn.silentAt, (*model).silence})
	timers = append(timers, timer{m.silentAt, (*model).interrupt})
	if s := m.turn.source; m.attempt.counts && !m.isInitializer(s) && (m.inFallback() || m.next(s) == s) {
		timers = append(timers, timer{m.attempt.restartAt, func(m *model) {
			m.sources[s].restarts++
			m.fail(fault{Kind: transient})
		}})
	}
	timers = append(timers, m.refreshTimers()...)
	if m.turn.source != nobody && !m.turn.begun && m.attempt == noAttempt {
		timers = append(timers, timer{window{m.gapEnd().from, m.gapEnd().from}, (*model).beginTurn})
	}
	if !m.graceOver {
		timers = append(timers, timer{window{m.ReadyGrace, m.ReadyGrace}, func(m *model) { m.graceOver = true }})
	}
	for s := range m.names {
		if at := m.sources[s].revivesAt; at != off {
			timers = append(timers, timer{at, func(m *model) { m.revive(s) }})
		}
	}
	if s := m.turn.source; m.turn.begun && !m.isInitializer(s) && !m.inFallback() {
		if m.next(s) != s {
			timers = append(timers, timer{m.turn.failoverAt, (*model).failOver})
		}
		if primary := m.next(nobody); primary != s {
			timers = append(timers, timer{later(m.turn.returnAt, m.sources[primary].heldUntil), func(m *model) { m.choose(primary) }})
		}
	}
	return timers
}

// nextRing is the time by which some timer must have rung.
func (m *model) nextRing() time.Duration {
	next := never
	for _, t := range m.timers() {
		next = min(next, t.at.to)
	}
	return next
}

// startsAt is not a timer, since the trace says when an attempt starts.
func (m *model) startsAt() window {
	if m.turn.source == nobody || m.attempt != noAttempt {
		return off
	}
	return later(later(m.turn.startAt, m.sources[m.turn.source].heldUntil), m.gapEnd())
}

func (m *model) silence() {
	if m.isInitializer(m.turn.source) {
		m.fail(fault{Kind: transient})
	} else {
		m.interrupt()
	}
}

func (m *model) failOver() {
	m.interrupt()
	if !m.turn.delivered {
		m.barrenTurns++
	}
	lap := 0
	for _, s := range m.steady {
		if m.sources[s].standing == monitor.Available {
			lap++
		}
	}
	if m.barrenTurns >= lap {
		m.barrenTurns, m.patience = 0, max(m.patience, min(2*m.patience, m.FailoverAfter))
	}
	m.moveOn()
}

func (m *model) recover() {
	if m.hold == holdAhead && m.turn.source != nobody {
		m.hold, m.recoversAt = holding, m.after(longestHold)
		return
	}
	m.recoversAt, m.recoveredAt, m.hold = off, m.now, noHold
	m.counts.Recoveries++
	for s := range m.names {
		if it := &m.sources[s]; it.standing == monitor.Suspended || m.isFDv1(s) && !it.abandoned {
			it.standing, it.revivesAt = monitor.Available, off
		}
	}
	m.choose(m.next(nobody))
}

func (m *model) revive(s int) {
	m.sources[s].standing, m.sources[s].revivesAt = monitor.Available, off
	if m.inFallback() && slices.Contains(m.steady, s) {
		m.sources[s].standing = monitor.Suspended
	} else if m.turn.source == nobody {
		m.choose(s)
	}
}

func (m *model) abandon() {
	s := m.attempt.source
	m.attempt = noAttempt
	m.sources[s] = source{standing: monitor.Retired, abandoned: true, revivesAt: off}
	switch {
	case !m.running():
	case m.turn.source == s:
		m.moveOn()
	case m.turn.source == nobody && m.state == flagpipe.Interrupted:
		m.choose(nobody) // it may have been waiting for s to revive
	default:
		m.beginTurn()
	}
}
