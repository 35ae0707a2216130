package plan

import (
	"cmp"
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

var errNothingDelivered = errors.New("ended without delivering any data")

// A Delivery describes a change set that the store has taken.
type Delivery struct {
	Intent pipeline.Intent
	// Live data has a selector or is a None. Other data from an initializer, a file
	// say, is unconfirmed.
	Live bool
	// Age and CutOff are the result's.
	Age    time.Duration
	CutOff error
}

// Polls says that the attached source polls at an interval, unless that is zero.
func (p *Plan) Polls(interval time.Duration) {
	p.attached.interval = cmp.Or(interval, p.attached.interval)
}

// Applied says that the store took a change set from the active source.
func (p *Plan) Applied(now time.Time, d Delivery) {
	s := p.turn.source
	p.held = fromSource
	p.status.Counts.ChangeSets++
	s.LastError = nil
	if d.Intent != pipeline.None {
		p.selector = selectorTrust{}
	}
	if s.Role == Initializer && !d.Live {
		if p.graceEnd.IsZero() {
			p.endGrace(now)
		}
		return
	}
	p.delivered(now)
	if d.CutOff != nil {
		p.cutOff(now, d.CutOff)
	} else {
		p.turn.failoverAt, p.turn.cutOff = time.Time{}, false
		p.status.Vouched = p.attempts
		p.confirm(now)
	}
	p.backoff.beginHealth(now)
	if d.Age >= 0 {
		p.status.ConfirmedAt = now.Add(-d.Age)
	}
}

// delivered clears all that was held against the active source, or waited for it.
func (p *Plan) delivered(now time.Time) {
	t, s := &p.turn, p.turn.source
	if !t.delivered {
		p.emit(Transition{Kind: Delivering, At: now, Source: s.Name, Role: s.Role})
	}
	if !t.deliveredThisAttempt {
		s.hasDelivered, s.notFound, s.retirements, s.silentRestarts = true, false, 0, 0
		for _, each := range p.all {
			each.serverErrors = 0
		}
		if s.Role == Synchronizer {
			p.dismissStandby()
		}
	}
	t.delivered, t.deliveredThisAttempt = true, true
	t.silentAt, t.restartAt, t.transfer = time.Time{}, time.Time{}, transfer{}
	p.initializers, p.starved, p.refresh.inRound = nil, false, false
	p.startTimeout, p.silentTurns = p.cfg.StartTimeout, 0
	p.fallback.release(now)
}

// cutOff takes data from a relay that cannot vouch for it. The connection is
// healthy, so a failover is of use only if it may reach another server.
func (p *Plan) cutOff(now time.Time, err error) {
	p.turn.source.setError(err)
	p.status.LastError = p.turn.source.LastError
	if !p.turn.cutOff {
		p.status.Counts.Errors++
		p.emit(Transition{Kind: Failed, At: now, Source: p.turn.source.Name, Err: err})
	}
	if p.cfg.OneUpstream {
		p.turn.failoverAt = time.Time{}
	} else if !p.turn.cutOff || p.turn.failoverAt.IsZero() {
		p.turn.failoverAt = now.Add(p.cfg.FailoverAfter)
	}
	p.turn.cutOff = true
	p.setState(now, Interrupted)
	p.endGrace(now)
}

// A Result is what is left of a source's result once its data has been applied or rejected.
type Result struct {
	HadData bool
	// Rejected is why its data was not applied, and Err the source's own error.
	Rejected, Err error
	// TTL is that of its directive, and zero if it had none.
	TTL time.Duration
}

// Received takes a result from the active source.
func (p *Plan) Received(now time.Time, r Result) {
	if r.Rejected != nil {
		r.Rejected = &rejection{r.Rejected}
	}
	initializer := p.turn.source.Role == Initializer
	switch err := cmp.Or(r.Rejected, r.Err); {
	case r.TTL > 0:
		p.directed(now, r.TTL, err)
	case r.Rejected != nil, initializer && err != nil:
		p.failed(now, err)
	case initializer && r.HadData:
		p.startNext(now)
	case err != nil: // the source is riding it out, so it is not silent
		p.turn.restartAt, p.turn.transfer, p.refresh.inRound = time.Time{}, transfer{}, false
		p.fallback.release(now)
		p.interrupted(now, err)
	}
}

// Ended says that the attached source's Run has returned.
func (p *Plan) Ended(now time.Time, err error) {
	p.attached = nil
	switch {
	case !p.turn.running: // it was detached, and what it returns does not count
	case err != nil:
		p.failed(now, err)
	case !p.turn.deliveredThisAttempt:
		p.failed(now, errNothingDelivered)
	default:
		p.endHealth(now)
		p.backOff(now, p.turn.source)
	}
}

// Abandoned says that the attached source's Run will not be waited for. It may
// still be under way, so the source is never run again.
func (p *Plan) Abandoned(now time.Time, err error) {
	s := p.attached
	p.attached = nil
	s.abandoned, s.Standing, s.revivesAt = true, Retired, time.Time{}
	s.setError(err)
	p.status.Counts.Errors++
	if p.turn.source == s {
		p.status.LastError = s.LastError
		p.handOver(now)
	} else if p.turn.source == nil && p.status.State == Interrupted && !p.fallback.open() {
		p.choose(now, nil) // it may have been waiting for s to revive
	}
}

// Stop is the last input.
func (p *Plan) Stop(now time.Time) {
	p.turn, p.fallback = turn{}, fallback{}
	p.status.Ready = p.held != noData
	p.setState(now, Off)
	p.emit(Transition{Kind: Stopped, At: now})
}
