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
	// Resumable data has a selector, or is a None. An initializer's other data, such as
	// a file's, does not end the start.
	Resumable bool
	// CutOff says why the source cannot vouch for it, if so.
	CutOff error
}

// Polls says that the attached source polls at an interval, unless that is zero.
func (p *Plan) Polls(interval time.Duration) {
	p.attached.interval = cmp.Or(interval, p.attached.interval)
}

// Applied says that the store took a change set from the attached source. A call of
// [Plan.Received] follows, with the rest of the result.
func (p *Plan) Applied(now time.Time, d Delivery) {
	s := p.attached
	p.status.Counts.ChangeSets++
	if s.Role == Backup {
		p.held = max(p.held, unconfirmed)
		return
	}
	p.held, s.LastError = fromSource, nil
	if d.Intent != pipeline.None {
		p.selector = selectorTrust{}
		p.rejections.waits.Reset()
	}
	switch {
	case s.Role == Initializer && !d.Resumable:
		if d.CutOff != nil {
			p.held = unconfirmed
		}
		if p.graceEnd.IsZero() {
			p.endGrace(now)
		}
		return
	case d.CutOff != nil:
		p.delivered(now)
		p.cutOff(now, d.CutOff)
	default:
		p.delivered(now)
		p.turn.failoverAt, p.turn.cutOff = time.Time{}, false
		p.status.Vouched = p.attempts
		p.confirm(now)
	}
	p.retries.beginHealth(now)
}

// delivered clears the active source's record of failures, and every wait for its data.
func (p *Plan) delivered(now time.Time) {
	t, s := &p.turn, p.turn.source
	if !t.delivered {
		p.emit(Transition{Kind: Delivering, At: now, Source: s.Name, Role: s.Role})
	}
	if !t.deliveredThisAttempt {
		s.hasDelivered, s.notFound, s.allowance = true, false, p.cfg.StartTimeout
		s.retirementWaits.Reset()
		for _, each := range p.all {
			each.serverErrors = 0
		}
		p.dismissStandby(s)
	}
	t.delivered, t.deliveredThisAttempt = true, true
	t.silentAt, t.restartAt, t.transfer = time.Time{}, time.Time{}, transfer{}
	p.initializers, p.starved, p.refresh.inRound = nil, false, false
	p.startTimeout, p.silentTurns = p.cfg.StartTimeout, 0
	p.fallback.release(now)
}

// cutOff takes data from a source that cannot vouch for it. That is one error however
// many results say so, and it leads to a failover like any other.
func (p *Plan) cutOff(now time.Time, err error) {
	t := &p.turn
	t.source.setError(err)
	p.status.LastError = t.source.LastError
	if !t.cutOff {
		p.status.Counts.Errors++
		p.emit(Transition{Kind: Failed, At: now, Source: t.source.Name, Err: err})
		t.cutOff, t.failoverAt = true, now.Add(p.cfg.FailoverAfter)
	}
	p.setState(now, Interrupted)
	p.endGrace(now)
}

// A Result is what is left of a source's result once the store has dealt with its data.
type Result struct {
	HadData bool
	// Rejected says why a check or a stage refused its data, and PassedOver why the
	// data held was kept in preference to it.
	Rejected, PassedOver error
	// Err is the source's own error.
	Err error
	// TTL is that of its directive, and zero if it had none.
	TTL time.Duration
}

// Received takes a result from the attached source.
func (p *Plan) Received(now time.Time, r Result) {
	role := p.attached.Role
	var refused error
	switch {
	case r.Rejected != nil:
		p.status.Counts.Rejections++
		refused = &refusal{error: r.Rejected}
	case r.PassedOver != nil && role != Initializer && role != Backup: // those two are often older, and that is no fault
		p.status.Counts.PassedOver++
		refused = &refusal{error: r.PassedOver, older: true}
	}
	switch err := cmp.Or(refused, r.Err); {
	case role == Backup:
		if r.HadData || err != nil {
			p.backupDone(now, err)
		}
	case r.TTL > 0:
		p.directed(now, r.TTL, err)
	case refused != nil, role == Initializer && err != nil:
		p.failed(now, err)
	case role == Initializer && r.HadData:
		p.startNext(now)
	case err != nil: // the source is riding it out, so it is not silent
		p.turn.restartAt, p.turn.transfer, p.refresh.inRound = time.Time{}, transfer{}, false
		p.fallback.release(now)
		p.interrupted(now, err)
	}
}

// Ended says that the attached source's Run has returned.
func (p *Plan) Ended(now time.Time, err error) {
	switch {
	case p.backups.running:
		p.backupDone(now, cmp.Or(err, errNothingDelivered))
	case !p.turn.running: // it was detached, and what it returns does not count
	case err != nil:
		p.failed(now, err)
	case !p.turn.deliveredThisAttempt:
		p.failed(now, errNothingDelivered)
	default:
		p.endHealth(now)
		p.backOff(now, p.turn.source)
	}
	p.attached = nil
}

// Abandoned says that the attached source's Run will not be waited for. It may
// still be under way, so the source is never run again.
func (p *Plan) Abandoned(now time.Time, err error) {
	s := p.attached
	p.attached = nil
	s.abandoned, s.Standing, s.revivesAt = true, Retired, time.Time{}
	s.setError(err)
	if s.Role == Backup {
		return
	}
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
