package plan

import (
	"fmt"
	"math"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/link"
)

// A transfer is the progress that the running attempt has reported since it last
// delivered. The zero value is none.
type transfer struct{ began, advanced time.Time }

// Progressed says that the attached source's transfer advanced, first and last at these times.
func (p *Plan) Progressed(first, last time.Time) {
	if t := &p.turn; t.running {
		t.transfer = transfer{began: deadline.Earliest(t.transfer.began, first), advanced: last}
	}
}

// deferred moves a deadline that is set to patience after the transfer's latest
// progress, within the transfer's own limit.
func (p *Plan) deferred(at time.Time, patience time.Duration) time.Time {
	t := p.turn.transfer
	if at.IsZero() || t.began.IsZero() || !p.turn.running {
		return at
	}
	return deadline.Later(at, deadline.Earliest(t.advanced.Add(patience), t.began.Add(link.TransferLimit)))
}

// silentAt is when having delivered nothing becomes an error.
func (p *Plan) silentAt() time.Time {
	return p.deferred(deadline.Earliest(p.turn.silentAt, p.carriedSilentAt), p.startTimeout)
}

// carrySilence keeps the clock of silence running through a planned switch.
// Otherwise switches could follow each other for ever, and the state stay Valid.
func (p *Plan) carrySilence() {
	if t := &p.turn; t.source != nil && t.source.Role != Initializer && p.status.State != Interrupted {
		p.carriedSilentAt = deadline.Earliest(p.carriedSilentAt, t.silentAt)
	}
}

// silent ends an initializer's turn. Any other source goes on with its attempt.
func (p *Plan) silent(now time.Time) {
	switch {
	case p.turn.source.Role == Initializer:
		p.failed(now, nothingDelivered(p.startTimeout))
	case p.carriedSilentAt.IsZero():
		p.interrupted(now, nothingDelivered(p.startTimeout))
	default:
		p.interrupted(now, fmt.Errorf("neither this attempt nor those before it delivered in %v", p.startTimeout))
	}
}

func nothingDelivered(within time.Duration) error {
	return fmt.Errorf("delivered nothing in %v", within)
}

// allowance is how long an attempt of s may be silent if no failover ends it. It
// doubles without limit, so that a source which is only slow starts in the end.
func (p *Plan) allowance(s *sourceState) time.Duration {
	return doubled(p.cfg.StartTimeout, s.silentRestarts, math.MaxInt64)
}

// restartAt is when a silent attempt is given up, if there is nowhere to fail over to.
func (p *Plan) restartAt() time.Time {
	t := &p.turn
	if !t.running || t.restartAt.IsZero() || t.source.Role == Initializer || p.canFailOver() {
		return time.Time{}
	}
	return p.deferred(t.restartAt, max(p.allowance(t.source), link.StallLimit))
}

func (p *Plan) restart(now time.Time) {
	s := p.turn.source
	err := nothingDelivered(p.allowance(s))
	if !p.turn.transfer.began.IsZero() {
		err = fmt.Errorf("a transfer stalled, or was not finished within %v", link.TransferLimit)
	}
	s.silentRestarts++
	p.failed(now, err)
}
