package plan

import (
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/monitor"
)

// Orders say what the caller must do now, and when to call [Plan.Advance] again
// if no input comes first.
type Orders struct {
	// Detach means that no attempt's results count: cancel any that is under way.
	Detach bool
	// Start is the attempt to start, if any. It is nil until the previous attempt has ended.
	Start *Start
	// RecoverAt is the end of the fallback, and WakeAt the first other deadline.
	// Zero means none.
	RecoverAt, WakeAt time.Time
	// FatalErr says why there is no data and never will be.
	FatalErr error
}

// Start describes an attempt.
type Start struct {
	// Source is an index into the initializers, synchronizers, FDv1 sources and backups, joined in that order.
	Source int
	Name   string
	Role   monitor.Role
	// Resume means that the request carries the selector held.
	Resume bool
	// ForRefresh means that it serves a call of Refresh.
	ForRefresh bool
}

// Advance acts on every deadline that has come, and returns the orders.
func (p *Plan) Advance(now time.Time) Orders {
	p.handleDeadlines(now)
	p.advanceBackups(now)
	p.advanceReadiness(now)
	orders := Orders{Start: p.start(now)}
	orders.Detach = !p.turn.running && !p.backups.running
	orders.RecoverAt, orders.WakeAt = p.fallback.endsAt, p.nextDeadline()
	orders.FatalErr = p.fatalErr()
	return orders
}

func (p *Plan) fatalErr() error {
	if p.status.State == Off && p.data == noData {
		return p.status.LastError
	}
	return nil
}

// start returns the attempt that is due, if any.
func (p *Plan) start(now time.Time) *Start {
	t := &p.turn
	switch {
	case p.attached != nil:
		return nil
	case p.backups.inRound:
		return p.startBackup(now)
	case t.source == nil || now.Before(p.earliestStart()):
		return nil
	}
	if !t.clocksStarted {
		p.startClocks(now)
	}
	if now.Before(p.startsAt()) {
		return nil
	}
	t.running, t.deliveredThisAttempt, t.transfer, t.faultBegan = true, false, transfer{}, time.Time{}
	t.silentAt, t.restartAt = now.Add(p.startTimeout), now.Add(t.source.silenceLimit)
	p.attached = t.source
	p.sequence++
	p.refresh.starting(now)
	p.emit(Transition{Kind: AttemptStarted, At: now, Source: t.source.Name, Role: t.source.Role})
	return &Start{Source: t.source.index, Name: t.source.Name, Role: t.source.Role, Resume: p.resumes(t.source), ForRefresh: p.refresh.inRound}
}

// startsAt is the earliest that the active source may start. Zero means at once.
func (p *Plan) startsAt() time.Time {
	return deadline.Later(deadline.Later(p.turn.startAt, p.turn.source.blockedUntil()), p.earliestStart())
}

// earliestStart is the end of the waits that apply to every source.
func (p *Plan) earliestStart() time.Time {
	return deadline.Later(p.refresh.earliestStart(), p.rejections.waitUntil)
}
