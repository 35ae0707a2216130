package plan

import (
	"cmp"
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

var errNothingDelivered = errors.New("ended without delivering any data")

// A Delivery describes a change set that the store has taken.
type Delivery struct {
	Intent pipeline.Intent
	// Resumable means that it has a selector, or is a None. If an initializer's data is
	// not resumable, as a file's is not, the next initializer still runs.
	Resumable bool
	// CutOff says why the source cannot vouch for it, if so.
	CutOff error
}

// Polls records the attached source's poll interval. Zero changes nothing.
func (p *Plan) Polls(interval time.Duration) {
	p.attached.interval = cmp.Or(interval, p.attached.interval)
}

// Applied says that the store took a change set from the attached source. A call of
// [Plan.Received] follows, with the rest of the result.
func (p *Plan) Applied(now time.Time, d Delivery) {
	s := p.attached
	p.status.Counts.ChangeSets++
	if s.Role == monitor.Backup {
		p.data = unconfirmed
		return
	}
	p.data, s.LastError = fromSource, nil
	if d.Intent != pipeline.None {
		p.selector = selectorTrust{}
		p.rejections.waits.Reset()
	}
	if s.Role == monitor.Initializer && !d.Resumable { // the start goes on
		if d.CutOff != nil {
			p.data = unconfirmed
			s.setError(d.CutOff)
		}
		return
	}
	p.recordDelivery(now)
	if d.CutOff != nil {
		p.recordCutOff(now, d.CutOff)
		return
	}
	p.turn.failoverAt, p.turn.faultBegan, p.turn.cutOff = time.Time{}, time.Time{}, false
	p.status.Vouched = p.sequence
	p.confirm(now)
}

// recordDelivery forgets the active source's failures, and ends every wait for its data.
func (p *Plan) recordDelivery(now time.Time) {
	t, s := &p.turn, p.turn.source
	if !t.delivered {
		p.emit(Transition{Kind: Delivering, At: now, Source: s.Name, Role: s.Role})
	}
	s.hasDelivered, s.notFound, s.silenceLimit = true, false, p.cfg.StartTimeout
	s.retirementWaits.Reset()
	for _, each := range p.all {
		each.serverErrors = 0
	}
	t.delivered, t.deliveredThisAttempt = true, true
	t.silentAt, t.restartAt, t.transfer = time.Time{}, time.Time{}, transfer{}
	p.initializers, p.noDataSinceFallback, p.refresh.inRound = nil, false, false
	p.startTimeout, p.emptyTurns = p.cfg.StartTimeout, 0
	p.backoff.beginHealth(now)
	p.fallback.stopAwaitingFDv1(now)
	p.disableStandbyAfter(s)
}

// recordCutOff records that the active source cannot vouch for its data. That counts as
// one error however many results repeat it, and leads to a failover as any error does.
func (p *Plan) recordCutOff(now time.Time, err error) {
	t := &p.turn
	t.ridesOut(now)
	t.source.setError(err)
	p.status.LastError = t.source.LastError
	if !t.cutOff {
		p.status.Counts.Errors++
		p.emit(Transition{Kind: monitor.Failed, At: now, Source: t.source.Name, Err: err})
		t.cutOff, t.failoverAt = true, now.Add(p.cfg.FailoverAfter)
	}
	p.setState(now, Interrupted)
}

// A Result describes a source's result, after the store has taken or refused its data.
type Result struct {
	HadData bool
	// Rejected says why a check or a stage refused the data. PassedOver says why the
	// data held was kept instead.
	Rejected, PassedOver error
	// Err is the source's own error.
	Err error
	// TTL is the directive's TTL, or zero if there was no directive.
	TTL time.Duration
}

// Received takes a result from the attached source.
func (p *Plan) Received(now time.Time, r Result) {
	role := p.attached.Role
	var notApplied error
	switch {
	case r.Rejected != nil:
		p.status.Counts.Rejections++
		notApplied = &notAppliedError{r.Rejected}
	case r.PassedOver != nil && role != monitor.Initializer && role != monitor.Backup: // older data is normal for those two
		p.status.Counts.PassedOver++
		r.Err = cmp.Or(r.Err, r.PassedOver) // the attempt goes on, since the source may catch up
	}
	switch err := cmp.Or(notApplied, r.Err); {
	case role == monitor.Backup:
		if r.HadData || err != nil {
			p.endBackupAttempt(now, err)
		}
	case r.TTL > 0:
		p.handleDirective(now, r.TTL, err)
	case notApplied != nil, role == monitor.Initializer && err != nil:
		p.failAttempt(now, err)
	case role == monitor.Initializer && r.HadData:
		p.startNext(now)
	case err != nil: // the attempt goes on: the source deals with the error, and is not restarted for silence
		p.turn.restartAt, p.turn.transfer, p.refresh.inRound = time.Time{}, transfer{}, false
		p.turn.ridesOut(now)
		p.fallback.stopAwaitingFDv1(now)
		p.recordError(now, err)
	}
}

// Ended says that the attached source's Run has returned.
func (p *Plan) Ended(now time.Time, err error) {
	switch {
	case p.backups.running:
		p.endBackupAttempt(now, cmp.Or(err, errNothingDelivered))
	case !p.turn.running: // it was detached, and what it returns does not count
	case err != nil:
		p.failAttempt(now, err)
	case !p.turn.deliveredThisAttempt:
		p.failAttempt(now, errNothingDelivered)
	default:
		p.stoppedDelivering(now)
		p.backOff(now, p.turn.source)
	}
	p.attached = nil
}

// Abandoned says that the attached source's Run has not returned, and that the loop
// has stopped waiting for it. It may still be running, so the source is never run again.
func (p *Plan) Abandoned(now time.Time, err error) {
	s := p.attached
	p.attached = nil
	wasToBeRevived := !s.revivesAt.IsZero()
	s.abandoned, s.Standing, s.revivesAt = true, monitor.Retired, time.Time{}
	s.setError(err)
	if s.Role == monitor.Backup {
		return
	}
	p.status.Counts.Errors++
	if p.turn.source == s {
		p.status.LastError = s.LastError
		p.moveToNext(now)
	} else if p.turn.source == nil && wasToBeRevived {
		p.noSourceToRun(now) // there may be nothing left to wait for
	}
}

// Stop is the last input.
func (p *Plan) Stop(now time.Time) {
	p.turn, p.fallback = turn{}, fallback{}
	p.status.Ready = p.data != noData
	p.setState(now, Off)
	p.emit(Transition{Kind: monitor.Stopped, At: now})
}
