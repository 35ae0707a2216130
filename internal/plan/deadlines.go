package flagpipe

import (
	"errors"
	"fmt"
	"time"
)

// This file is the plan's answer to the passing of time. Each deadline is a
// function of the plan, so there is no timer to forget to cancel.

// startClocks runs once the predecessor has gone, so that one which is slow to
// stop does not use up its successor's time.
func (p *plan) startClocks(now time.Time) {
	t := &p.turn
	t.begun = true
	t.failoverAt = now.Add(p.startTimeout)
	t.returnAt = now.Add(p.cfg.ReturnAfter - jitter(p.cfg.ReturnAfter/5))
	if p.status.State != Interrupted {
		t.silentAt = t.failoverAt // even if RetryAfter keeps it from starting
	}
}

// startsAt is the earliest that the chosen source may start; zero is at once.
func (p *plan) startsAt() time.Time { return later(p.turn.startAt, p.turn.slot.notBefore) }

// synchronizing reports whether failover and return apply.
func (p *plan) synchronizing() bool {
	return p.turn.begun && p.turn.slot.Role != RoleInitializer && !p.fallback.open()
}

func (p *plan) failoverAt() time.Time {
	if !p.synchronizing() || p.synchronizers.after(p.turn.slot) == p.turn.slot {
		return time.Time{}
	}
	return p.turn.failoverAt
}

// returnAt waits out the primary's RetryAfter: leaving sooner would swap a
// working source for none.
func (p *plan) returnAt() time.Time {
	primary := p.synchronizers.first()
	if !p.synchronizing() || primary == p.turn.slot {
		return time.Time{}
	}
	return later(p.turn.returnAt, primary.notBefore)
}

// nextDeadline is when expire or start next has work, recovery aside.
func (p *plan) nextDeadline() time.Time {
	next := earlier(p.graceEnd, p.all.nextRevival())
	next = earlier(next, p.turn.silentAt)
	next = earlier(next, earlier(p.failoverAt(), p.returnAt()))
	if p.turn.slot != nil && p.attached == nil {
		next = earlier(next, p.startsAt())
	}
	return next
}

// expire acts on every deadline that has come. Its order settles ties.
func (p *plan) expire(now time.Time) {
	if due(p.graceEnd, now) {
		p.endGrace()
	}
	p.revive(now)
	if due(p.fallback.endsAt, now) {
		p.recover(now)
	}
	if p.turn.slot == nil && p.inPlay().first() != nil {
		p.choose(now, p.inPlay().first())
	}
	if due(p.turn.silentAt, now) {
		p.silent(now)
	}
	if due(p.failoverAt(), now) {
		p.failOver(now)
	}
	if due(p.returnAt(), now) {
		p.log.Info("returning to the primary", "from", p.turn.slot.Name, "to", p.synchronizers.first().Name)
		p.choose(now, p.synchronizers.first())
	}
}

func (p *plan) revive(now time.Time) {
	for _, s := range p.all {
		if !due(s.revivesAt, now) {
			continue
		}
		s.Standing, s.revivesAt = Available, time.Time{}
		if s.Role == RoleSynchronizer && p.fallback.open() {
			s.Standing = Suspended
		}
		p.log.Info("retired source will be tried again", "source", s.Name)
	}
}

// silent ends an initializer's turn. Any other source goes on with its attempt.
func (p *plan) silent(now time.Time) {
	err := fmt.Errorf("delivered nothing in %v", p.startTimeout)
	if p.turn.slot.Role == RoleInitializer {
		p.failed(now, err)
	} else {
		p.interrupted(now, err)
	}
}

func (p *plan) failOver(now time.Time) {
	if p.status.State != Interrupted {
		p.interrupted(now, errors.New("was not delivering when its time ran out"))
	}
	if !p.turn.delivered {
		p.silentTurns++
	}
	if p.silentTurns >= p.synchronizers.countAvailable() {
		// A whole lap without data: the link may be too slow for the payload.
		p.silentTurns = 0
		p.startTimeout += max(min(p.startTimeout, p.cfg.FailoverAfter-p.startTimeout), 0)
	}
	p.handOver(now)
}
