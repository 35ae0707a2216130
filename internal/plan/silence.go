package plan

import (
	"fmt"
	"math"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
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

// extend moves a deadline to patience after the latest progress, within transferLimit.
func (t transfer) extend(at time.Time, patience time.Duration) time.Time {
	if t.began.IsZero() {
		return at
	}
	return deadline.Later(at, deadline.Earliest(t.advanced.Add(patience), t.began.Add(transferLimit)))
}

// Progressed says that the attached source's transfer advanced, first and last at these times.
func (p *Plan) Progressed(first, last time.Time) {
	t := &p.turn.transfer
	if p.backups.running {
		t = &p.backups.transfer
	} else if !p.turn.running {
		return
	}
	*t = transfer{began: deadline.Earliest(t.began, first), advanced: last}
}

// deferred extends a deadline of the turn, if it is set, while a transfer advances.
func (p *Plan) deferred(at time.Time, patience time.Duration) time.Time {
	if at.IsZero() || !p.turn.running {
		return at
	}
	return p.turn.transfer.extend(at, patience)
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

// restartAt is when a silent attempt is given up, if there is nowhere to fail over to.
func (p *Plan) restartAt() time.Time {
	t := &p.turn
	if !t.running || t.restartAt.IsZero() || t.source.Role == Initializer || p.canFailOver() {
		return time.Time{}
	}
	return p.deferred(t.restartAt, max(t.source.allowance, stallLimit))
}

func (p *Plan) restart(now time.Time) {
	s := p.turn.source
	err := nothingDelivered(s.allowance)
	if !p.turn.transfer.began.IsZero() {
		err = fmt.Errorf("a transfer stalled, or was not finished within %v", transferLimit)
	}
	s.allowance = 2 * min(s.allowance, math.MaxInt64/2) // so that a source which is only slow starts in the end
	p.failed(now, err)
}
