package plan

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
)

// Each deadline is computed from the plan, so there is no timer to forget to cancel.

// startClocks sets a new turn's deadlines. It runs when the source is free to start, so
// that waiting for its predecessor or for the backups does not use up its time.
func (p *Plan) startClocks(now time.Time) {
	t := &p.turn
	t.begun = true
	t.failoverAt = now.Add(p.startTimeout)
	t.returnAt = now.Add(p.cfg.ReturnAfter - p.jitter(p.cfg.ReturnAfter/5))
	if p.status.State != Interrupted {
		t.silentAt = t.failoverAt // even if RetryAfter keeps it from starting
	}
}

// synchronizing reports whether failover and return apply.
func (p *Plan) synchronizing() bool {
	return p.turn.begun && p.turn.source.Role != Initializer && !p.fallback.open()
}

func (p *Plan) canFailOver() bool {
	return p.synchronizing() && p.synchronizers.after(p.turn.source) != p.turn.source
}

func (p *Plan) failoverAt() time.Time {
	if p.turn.failoverAt.IsZero() || !p.canFailOver() {
		return time.Time{}
	}
	return p.deferred(p.turn.failoverAt, p.startTimeout)
}

// returnAt waits out the primary's RetryAfter: leaving sooner would swap a
// working source for none.
func (p *Plan) returnAt() time.Time {
	primary := p.synchronizers.first()
	if !p.synchronizing() || primary == p.turn.source {
		return time.Time{}
	}
	return p.deferred(deadline.Later(p.turn.returnAt, primary.heldUntil()), p.startTimeout)
}

// nextDeadline is when Advance next has work, recovery aside.
func (p *Plan) nextDeadline() time.Time {
	if !p.cacheWaitEnd.IsZero() {
		return deadline.Earliest(p.cacheWaitEnd, p.graceEnd)
	}
	var start time.Time
	switch {
	case p.turn.source == nil || p.attached != nil:
	case p.turn.begun:
		start = p.startsAt()
	default:
		start = p.earliestStart()
	}
	return deadline.Earliest(start, p.graceEnd, p.all.nextRevival(), p.refreshAt(), p.backupDeadline(),
		p.silentAt(), p.restartAt(), p.failoverAt(), p.returnAt())
}

// expire acts on every deadline that has come. Its order settles ties.
func (p *Plan) expire(now time.Time) {
	if deadline.Due(p.graceEnd, now) {
		p.endGrace(now)
	}
	if deadline.Due(p.cacheWaitEnd, now) {
		p.emit(Transition{Kind: CacheLate, At: now})
		p.CacheDone(now)
	}
	if !p.cacheWaitEnd.IsZero() {
		return
	}
	for _, s := range p.all {
		if deadline.Due(s.revivesAt, now) {
			p.revive(now, s)
		}
	}
	if deadline.Due(p.fallback.endsAt, now) {
		p.recover(now)
	}
	if p.turn.source == nil && p.inPlay().first() != nil {
		p.switchTo(now, p.inPlay().first())
	}
	if deadline.Due(p.restartAt(), now) {
		p.restart(now)
	}
	if deadline.Due(p.silentAt(), now) {
		p.silent(now)
	}
	if deadline.Due(p.refreshAt(), now) {
		p.beginRound(now) // before the failover, which a source that it revives may bring due
	}
	if deadline.Due(p.failoverAt(), now) {
		p.failOver(now)
	}
	if deadline.Due(p.returnAt(), now) {
		primary := p.synchronizers.first()
		p.emit(Transition{Kind: Returned, At: now, Source: primary.Name, From: p.turn.source.Name})
		p.choose(now, primary)
	}
}

func (p *Plan) failOver(now time.Time) {
	if p.status.State != Interrupted {
		p.interrupted(now, errors.New("was not delivering when its time ran out"))
	}
	if !p.turn.delivered {
		p.silentTurns++
	}
	if p.silentTurns >= p.synchronizers.countAvailable() {
		// A whole lap gave no data, so the link may be too slow for the payload.
		p.silentTurns = 0
		p.startTimeout += max(min(p.startTimeout, p.cfg.FailoverAfter-p.startTimeout), 0)
	}
	p.handOver(now)
}
