package flagpipe

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// This file is the plan's answer to what the active source does.

var errNothingDelivered = errors.New("ended without delivering any data")

// applied records that the store took a change set. Live data has a selector or
// is a None; other data from an initializer, a file say, is unconfirmed.
func (p *plan) applied(now time.Time, intent pipeline.Intent, live bool) {
	t := &p.turn
	p.held = fromSource
	p.status.Counts.ChangeSets++
	t.slot.LastError = nil
	if intent != pipeline.None {
		p.invalidRuns = 0
	}
	if t.slot.Role == RoleInitializer {
		if !live {
			if p.graceEnd.IsZero() {
				p.endGrace()
			}
			return
		}
		p.initializers = nil
	}
	if !t.delivered {
		p.log.Info("source delivering", "source", t.slot.Name, "role", t.slot.Role)
	}
	t.delivered, t.fruitful = true, true
	t.silentAt, t.failoverAt = time.Time{}, time.Time{}
	p.startTimeout, p.silentTurns = p.cfg.StartTimeout, 0
	p.delays.healthy(now)
	p.confirm(now)
}

func (p *plan) confirm(now time.Time) {
	p.status.Ready, p.status.ConfirmedAt, p.status.LastError = true, now, nil
	p.graceEnd = time.Time{}
	p.setState(now, Valid)
	p.log.cleared(now)
}

// received handles what is left of a result once its data has been applied or rejected.
func (p *plan) received(arrived time.Time, r pipeline.Result, rejected error) {
	initializer := p.turn.slot.Role == RoleInitializer
	switch err := cmp.Or(rejected, r.Err); {
	case r.Fallback != nil:
		p.directed(arrived, *r.Fallback, err)
	case rejected != nil, initializer && err != nil:
		p.failed(arrived, err)
	case initializer && r.Data != nil:
		p.startNext(arrived)
	case err != nil:
		p.interrupted(arrived, err) // the source is riding it out
	}
}

// ended handles the return of the attached source's Run.
func (p *plan) ended(now time.Time, err error) {
	s := p.attached
	p.attached = nil
	switch {
	case errors.Is(err, errAbandoned):
		s.abandoned, s.Standing, s.revivesAt = true, Retired, time.Time{}
		s.LastError = fmt.Errorf("%s: %w", s.Name, err)
		p.status.Counts.Errors++
		if p.turn.slot == s {
			p.status.LastError = s.LastError
			p.handOver(now)
		} else if p.turn.slot == nil && p.status.State == Interrupted && !p.fallback.open() {
			p.choose(now, nil) // the revival that it was waiting for may be off
		}
	case !p.turn.running: // it was detached, and what it returns does not count
	case err != nil:
		p.failed(now, err)
	case !p.turn.fruitful:
		p.failed(now, errNothingDelivered)
	default:
		p.breakHealth(now)
		p.backOff(now, p.turn.slot)
	}
}

// failed ends the active source's attempt with an error.
func (p *plan) failed(now time.Time, err error) {
	s := p.turn.slot
	p.charge(now, err)
	switch {
	case s.Role == RoleInitializer:
		if pipeline.IsTerminal(err) {
			s.Standing = Retired
		}
		p.startNext(now)
	case pipeline.IsTerminal(err):
		s.Standing = Retired
		if p.cfg.RetryRetiredAfter > 0 {
			s.revivesAt = now.Add(p.cfg.RetryRetiredAfter)
		}
		p.log.Error("source retired", "source", s.Name, "error", err)
		p.handOver(now)
	case p.fallback.open():
		p.backOff(now, p.fdv1.after(s))
	default:
		p.backOff(now, s)
	}
}

// charge records the error that ends an attempt, with what it means for later ones.
func (p *plan) charge(now time.Time, err error) {
	if delay := pipeline.RetryDelay(err); delay > 0 {
		p.turn.slot.notBefore = now.Add(delay).Add(jitter(delay / 5))
	}
	if errors.Is(err, pipeline.ErrInvalidData) {
		p.invalidRuns++
	}
	p.interrupted(now, err)
}

// interrupted records an error of the active source. An initializer's leaves the state alone.
func (p *plan) interrupted(now time.Time, err error) {
	s := p.turn.slot
	s.LastError = fmt.Errorf("%s: %w", s.Name, err)
	p.status.LastError = s.LastError
	p.status.Counts.Errors++
	p.log.fault(now, s.Name, err)
	if s.Role != RoleInitializer {
		p.setState(now, Interrupted)
		p.breakHealth(now)
		p.endGrace()
	}
}

// breakHealth starts the clock by which the source must deliver again, unless
// it is running already.
func (p *plan) breakHealth(now time.Time) {
	p.delays.broken(now)
	p.turn.silentAt = time.Time{}
	if p.turn.failoverAt.IsZero() {
		p.turn.failoverAt = now.Add(p.cfg.FailoverAfter)
	}
}

// backOff ends the attempt, and has next start after the backoff.
func (p *plan) backOff(now time.Time, next *slot) {
	if next != p.turn.slot {
		p.choose(now, next)
	}
	p.turn.running, p.turn.startAt = false, now.Add(p.delays.next())
	p.log.Debug("source restarts after a delay", "source", next.Name, "delay", p.startsAt().Sub(now))
}

// handOver gives the turn, at once, to the source after the active one.
func (p *plan) handOver(now time.Time) {
	from := p.turn.slot
	next := p.inPlay().after(from)
	if next != nil && !p.fallback.open() {
		p.status.Counts.Failovers++
		p.log.Warn("failing over", "from", from.Name, "to", next.Name, "error", from.LastError)
	}
	p.choose(now, next)
}
