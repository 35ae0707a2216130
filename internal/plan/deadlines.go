package plan

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/monitor"
)

// Each deadline is computed from the plan, so there is no timer to forget to cancel.

// startClocks sets a new turn's deadlines. It runs only when nothing else is in the
// source's way, so that waiting for the old source or the backups does not use up its time.
func (p *Plan) startClocks(now time.Time) {
	t := &p.turn
	t.clocksStarted = true
	t.failoverAt = now.Add(p.startTimeout)
	t.returnAt = now.Add(p.cfg.ReturnAfter - p.jitter(p.cfg.ReturnAfter/5))
	if p.status.State != Interrupted {
		t.silentAt = t.failoverAt // a source that waits out a RetryAfter counts as silent
	}
}

// synchronizing reports whether the active source is subject to failover and return.
func (p *Plan) synchronizing() bool {
	return p.turn.clocksStarted && p.turn.source.Role != monitor.Initializer && !p.fallback.active()
}

func (p *Plan) canFailOver() bool {
	return p.synchronizing() && p.synchronizers.after(p.turn.source) != p.turn.source
}

func (p *Plan) failoverAt() time.Time {
	if !p.canFailOver() {
		return time.Time{}
	}
	return p.extendedByProgress(p.turn.failoverAt, p.startTimeout)
}

// returnAt is when the primary becomes the active source again. That is never before the
// primary may start, since the working source would be given up for nothing.
func (p *Plan) returnAt() time.Time {
	primary := p.synchronizers.first()
	if !p.synchronizing() || primary == p.turn.source {
		return time.Time{}
	}
	return p.extendedByProgress(deadline.Later(p.turn.returnAt, primary.blockedUntil()), p.startTimeout)
}

// nextDeadline is when Advance next has work, other than the recovery.
func (p *Plan) nextDeadline() time.Time {
	if !p.cacheWaitEnd.IsZero() {
		return p.cacheWaitEnd
	}
	var start time.Time
	switch {
	case p.turn.source == nil || p.attached != nil: // there is nothing to start
	case p.turn.clocksStarted:
		start = p.startsAt()
	default:
		start = p.earliestStart()
	}
	return deadline.Earliest(start, p.readyAt(), p.all.nextRevival(), p.refreshAt(), p.backupsDueAt(),
		p.silentAt(), p.restartAt(), p.failoverAt(), p.returnAt())
}

// handleDeadlines acts on every deadline that has come. The order below settles ties.
func (p *Plan) handleDeadlines(now time.Time) {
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
		p.endFallback(now)
	}
	if p.turn.source == nil && p.candidates().first() != nil {
		p.switchTo(now, p.candidates().first())
	}
	if deadline.Due(p.restartAt(), now) {
		p.endSilentAttempt(now)
	}
	if deadline.Due(p.silentAt(), now) {
		p.reportSilence(now)
	}
	if deadline.Due(p.refreshAt(), now) {
		p.beginRefresh(now) // it may revive a source, and so make a failover due
	}
	if deadline.Due(p.failoverAt(), now) {
		p.failOver(now)
	}
	if deadline.Due(p.returnAt(), now) {
		primary := p.synchronizers.first()
		p.emit(Transition{Kind: monitor.Returned, At: now, Source: primary.Name, From: p.turn.source.Name})
		p.activate(now, primary)
	}
}

func (p *Plan) failOver(now time.Time) {
	if p.status.State != Interrupted {
		p.recordError(now, errors.New("was not delivering when its time ran out"))
	}
	if !p.turn.delivered {
		p.emptyTurns++
	}
	if p.emptyTurns >= p.synchronizers.countAvailable() {
		// A whole lap gave no data, so the network may be too slow for the payload.
		// Double the time, up to FailoverAfter, and never shorten it.
		p.emptyTurns = 0
		p.startTimeout += max(min(p.startTimeout, p.cfg.FailoverAfter-p.startTimeout), 0)
	}
	p.moveToNext(now)
}
