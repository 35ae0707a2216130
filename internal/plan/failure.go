package plan

import (
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A notAppliedError is the loop's reason for not applying a change set. A stage may have
// wrapped anything in it, such as a terminal error, which must not count against the source.
type notAppliedError struct{ error }

func (e *notAppliedError) Unwrap() error { return e.error }

func isTerminal(err error) bool {
	_, fromLoop := errors.AsType[*notAppliedError](err)
	return pipeline.IsTerminal(err) && !fromLoop
}

// failAttempt ends the active source's attempt with an error, and decides what runs next.
func (p *Plan) failAttempt(now time.Time, err error) {
	s := p.turn.source
	s.notFound = s.Role != monitor.FDv1 && isTerminal(err) && errors.Is(err, pipeline.ErrNotFound)
	if isTerminal(err) {
		p.retire(now, s)
		if p.skipMissingFDv2(now, err) {
			return
		}
	}
	p.recordFailure(now, err)
	switch {
	case s.Role == monitor.Initializer:
		p.startNext(now)
	case isTerminal(err):
		p.emit(Transition{Kind: monitor.SourceRetired, At: now, Source: s.Name, Err: err, Until: s.revivesAt})
		p.moveToNext(now)
	case p.fallback.active():
		p.backOff(now, p.fdv1.after(s))
	default:
		p.backOff(now, s)
	}
}

// recordFailure records the error that ended an attempt, and its effect on later
// attempts: how long they wait, and whether they carry the selector.
func (p *Plan) recordFailure(now time.Time, err error) {
	s := p.turn.source
	if delay := pipeline.RetryDelay(err); delay > 0 {
		s.retryAfterEnd = now.Add(delay).Add(p.jitter(delay / 5))
	}
	if s.interval > 0 && s.hasDelivered { // failing must not make it poll more often
		s.nextPollAt = now.Add(s.interval).Add(p.jitter(s.interval / 5))
	}
	_, fromLoop := errors.AsType[*notAppliedError](err)
	if fromLoop && errors.Is(err, pipeline.ErrInvalidData) && s.Role != monitor.Initializer {
		p.waitAfterRejection(now)
	}
	switch {
	case errors.Is(err, pipeline.ErrInvalidData):
		p.selector.invalidSets++
	case errors.Is(err, pipeline.ErrSelectorRefused):
		p.selector.refused = true
	case fromLoop, errors.Is(err, pipeline.ErrBehind): // the selector is not at fault
	case errors.Is(err, pipeline.ErrServerFault), p.turn.transfer.underWay():
		s.serverErrors++
	}
	p.fallback.stopAwaitingFDv1(now)
	p.recordError(now, err)
}

// recordError records an error of the active source. The state becomes Interrupted,
// unless the source is an initializer.
func (p *Plan) recordError(now time.Time, err error) {
	s := p.turn.source
	s.setError(err)
	p.status.LastError = s.LastError
	p.status.Counts.Errors++
	p.emit(Transition{Kind: monitor.Failed, At: now, Source: s.Name, Err: err})
	p.enableStandbyIfNeeded()
	if s.Role != monitor.Initializer {
		p.setState(now, Interrupted)
		p.stoppedDelivering(now)
	}
}

func (s *sourceState) setError(err error) { s.LastError = fmt.Errorf("%s: %w", s.Name, err) }

// stoppedDelivering follows an error or an orderly end. It sets the time of the failover,
// unless an earlier error has set it.
func (p *Plan) stoppedDelivering(now time.Time) {
	p.backoff.endHealth(now)
	p.turn.silentAt = time.Time{}
	if p.turn.failoverAt.IsZero() {
		p.turn.failoverAt = now.Add(p.cfg.FailoverAfter)
	}
}
