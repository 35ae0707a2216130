package plan

import (
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// failed ends the active source's attempt with an error.
func (p *Plan) failed(now time.Time, err error) {
	s := p.turn.source
	p.recordFailure(now, err)
	switch {
	case s.Role == Initializer:
		if pipeline.IsTerminal(err) {
			s.Standing = Retired
		}
		p.startNext(now)
	case pipeline.IsTerminal(err):
		s.Standing = Retired
		if p.cfg.RetryRetiredAfter > 0 {
			s.revivesAt = now.Add(p.cfg.RetryRetiredAfter)
		}
		p.emit(Transition{Kind: SourceRetired, At: now, Source: s.Name, Err: err, Until: s.revivesAt})
		p.handOver(now)
	case p.fallback.open():
		p.backOff(now, p.fdv1.after(s))
	default:
		p.backOff(now, s)
	}
}

// recordFailure records the error that ends an attempt, with what it means for later ones.
func (p *Plan) recordFailure(now time.Time, err error) {
	if delay := pipeline.RetryDelay(err); delay > 0 {
		p.turn.source.notBefore = now.Add(delay).Add(p.jitter(delay / 5))
	}
	if errors.Is(err, pipeline.ErrInvalidData) {
		p.invalidRuns++
	}
	p.interrupted(now, err)
}

// interrupted records an error of the active source. An initializer's leaves the state alone.
func (p *Plan) interrupted(now time.Time, err error) {
	s := p.turn.source
	s.LastError = fmt.Errorf("%s: %w", s.Name, err)
	p.status.LastError = s.LastError
	p.status.Counts.Errors++
	p.emit(Transition{Kind: Failed, At: now, Source: s.Name, Err: err})
	if s.Role != Initializer {
		p.setState(now, Interrupted)
		p.endHealth(now)
		p.endGrace(now)
	}
}

// endHealth starts the clock by which the source must deliver again, unless it
// is running already.
func (p *Plan) endHealth(now time.Time) {
	p.backoff.endHealth(now)
	p.turn.silentAt = time.Time{}
	if p.turn.failoverAt.IsZero() {
		p.turn.failoverAt = now.Add(p.cfg.FailoverAfter)
	}
}
