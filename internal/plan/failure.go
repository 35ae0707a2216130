package plan

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

// A refusal is the loop's error for a change set that it did not apply. A stage may
// have wrapped anything in it, such as a terminal error, which must not count against
// the source.
type refusal struct {
	error
	older bool // the change set was sound, and older than the data held
}

func (r *refusal) Unwrap() error { return r.error }

func refusalIn(err error) *refusal {
	r, _ := errors.AsType[*refusal](err)
	return r
}

func isTerminal(err error) bool { return pipeline.IsTerminal(err) && refusalIn(err) == nil }

// statusCode is zero unless the source's server answered with an error.
func statusCode(err error) int {
	if status, ok := errors.AsType[*transport.StatusError](err); ok && refusalIn(err) == nil {
		return status.Code
	}
	return 0
}

// failed ends the active source's attempt with an error.
func (p *Plan) failed(now time.Time, err error) {
	s := p.turn.source
	s.notFound = s.Role != FDv1 && statusCode(err) == http.StatusNotFound
	if isTerminal(err) {
		p.retire(now, s)
		if p.skipMissingFDv2(now, err) {
			return
		}
	}
	p.recordFailure(now, err)
	switch {
	case s.Role == Initializer:
		p.startNext(now)
	case isTerminal(err):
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
	s := p.turn.source
	if delay := pipeline.RetryDelay(err); delay > 0 {
		s.notBefore = now.Add(delay).Add(p.jitter(delay / 5))
	}
	if s.interval > 0 && s.hasDelivered { // failing must not make it poll more often
		s.nextPollAt = now.Add(s.interval).Add(p.jitter(s.interval / 5))
	}
	refused := refusalIn(err)
	if refused != nil && !refused.older && s.Role != Initializer {
		p.waitAfterRejection(now)
	}
	switch {
	case errors.Is(err, pipeline.ErrInvalidData):
		p.selector.invalidRuns++
	case errors.Is(err, pipeline.ErrSelectorRefused):
		p.selector.refused = true
	case refused != nil, errors.Is(err, pipeline.ErrBehind): // the selector is not at fault
	case statusCode(err) >= http.StatusInternalServerError,
		!p.turn.transfer.began.IsZero() && !p.turn.deliveredThisAttempt: // the server broke off its answer
		s.serverErrors++
	}
	p.fallback.release(now)
	p.interrupted(now, err)
}

// interrupted records an error of the active source. An initializer's leaves the state alone.
func (p *Plan) interrupted(now time.Time, err error) {
	s := p.turn.source
	s.setError(err)
	p.status.LastError = s.LastError
	p.status.Counts.Errors++
	p.emit(Transition{Kind: Failed, At: now, Source: s.Name, Err: err})
	if s.Role == Synchronizer {
		p.wakeStandby()
	}
	if s.Role != Initializer {
		p.setState(now, Interrupted)
		p.endHealth(now)
		p.endGrace(now)
	}
}

func (s *sourceState) setError(err error) { s.LastError = fmt.Errorf("%s: %w", s.Name, err) }

// endHealth starts the clock by which the source must deliver again, unless it
// is running already.
func (p *Plan) endHealth(now time.Time) {
	p.retries.endHealth(now)
	p.turn.silentAt = time.Time{}
	if p.turn.failoverAt.IsZero() {
		p.turn.failoverAt = now.Add(p.cfg.FailoverAfter)
	}
}
