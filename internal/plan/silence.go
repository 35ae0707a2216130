package plan

import (
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/monitor"
)

const (
	// stallLimit is how long a transfer may go without progress before a refresh or a restart cancels it.
	stallLimit = time.Minute
	// transferLimit is how long progress can put off a deadline in all.
	transferLimit = 10 * time.Minute
)

// A transfer is the progress that the running attempt has reported since it last
// delivered. The zero value is none.
type transfer struct{ began, advanced time.Time }

func (t transfer) underWay() bool { return !t.began.IsZero() }

// extend puts a deadline off until the transfer has stalled for maxStall, or has taken
// transferLimit. It never makes the deadline sooner.
func (t transfer) extend(at time.Time, maxStall time.Duration) time.Time {
	if !t.underWay() {
		return at
	}
	return deadline.Later(at, deadline.Earliest(t.advanced.Add(maxStall), t.began.Add(transferLimit)))
}

// Progressed says that the attached source's transfer has advanced. first and last are
// the times of its first and last report since the previous call.
func (p *Plan) Progressed(first, last time.Time) {
	t := &p.turn.transfer
	if p.backups.running {
		t = &p.backups.transfer
	}
	*t = transfer{began: deadline.Earliest(t.began, first), advanced: last}
}

// extendedByProgress puts off one of the turn's deadlines while a transfer advances.
func (p *Plan) extendedByProgress(at time.Time, maxStall time.Duration) time.Time {
	if at.IsZero() || !p.turn.running {
		return at
	}
	return p.turn.transfer.extend(at, maxStall)
}

// silentAt is when the lack of any delivery is reported as an error.
func (p *Plan) silentAt() time.Time {
	return p.extendedByProgress(deadline.Earliest(p.turn.silentAt, p.earlierSilentAt), p.startTimeout)
}

// keepSilenceClock carries the turn's silentAt over a planned switch. Otherwise a series of
// switches could keep the state Valid for ever, while no source delivers.
func (p *Plan) keepSilenceClock() {
	if t := &p.turn; t.source != nil && t.source.Role != monitor.Initializer && p.status.State != Interrupted {
		p.earlierSilentAt = deadline.Earliest(p.earlierSilentAt, t.silentAt)
	}
}

// reportSilence records silence as an error. That ends an initializer's attempt, and no other.
func (p *Plan) reportSilence(now time.Time) {
	switch {
	case p.turn.source.Role == monitor.Initializer:
		p.failAttempt(now, nothingDelivered(p.startTimeout))
	case p.earlierSilentAt.IsZero():
		p.recordError(now, nothingDelivered(p.startTimeout))
	default:
		p.recordError(now, fmt.Errorf("neither this attempt nor those before it delivered in %v", p.startTimeout))
	}
}

func nothingDelivered(within time.Duration) error {
	return fmt.Errorf("delivered nothing in %v", within)
}

// restartAt is when a silent attempt is given up, if there is nowhere to fail over to.
func (p *Plan) restartAt() time.Time {
	t := &p.turn
	if !t.running || p.canFailOver() {
		return time.Time{}
	}
	return p.extendedByProgress(t.restartAt, max(t.source.silenceLimit, stallLimit))
}

func (p *Plan) endSilentAttempt(now time.Time) {
	s := p.turn.source
	err := nothingDelivered(s.silenceLimit)
	if p.turn.transfer.underWay() {
		err = fmt.Errorf("a transfer stalled, or was not finished within %v", transferLimit)
	}
	s.silenceLimit *= 2         // so that a source that is merely slow gets enough time in the end
	if len(p.backups.all) > 0 { // they are asked only between attempts
		s.silenceLimit = min(s.silenceLimit, max(p.cfg.FailoverAfter, p.cfg.StartTimeout))
	}
	p.failAttempt(now, err)
}
