package plan

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/monitor"
)

const minRecoveryGap = time.Second

var errNoFDv1Source = errors.New("the server's directive ordered a fallback to FDv1, and there is no FDv1 source to run")

// A fallback is the time for which a directive holds. The zero value is no fallback.
type fallback struct {
	endsAt time.Time
	// awaitsFDv1 makes the recovery wait until FDv1 delivers or fails. It is set if no
	// source has delivered since the previous fallback began: the TTL may be too short
	// for FDv1's transfer, and the service would then never get data.
	awaitsFDv1 bool
	overdue    bool // the TTL is up, and endsAt is now the limit of the wait for FDv1
}

func (f *fallback) active() bool { return !f.endsAt.IsZero() }

// stopAwaitingFDv1 lets the recovery go ahead, now that FDv1 has delivered or failed.
func (f *fallback) stopAwaitingFDv1(now time.Time) {
	f.awaitsFDv1 = false
	if f.overdue {
		f.endsAt = now
	}
}

// canFallBack reports whether there is a synchronizer to come back to.
func (p *Plan) canFallBack() bool { return len(p.cfg.Synchronizers) > 0 }

// handleDirective obeys the active source's directive. cause is the error that came with it, if any.
func (p *Plan) handleDirective(now time.Time, ttl time.Duration, cause error) {
	sender := p.turn.source
	if sender.Role == monitor.FDv1 {
		if p.fallback.active() {
			p.replaceTTL(now, ttl, nil)
		}
		if cause != nil {
			p.failAttempt(now, cause)
		}
		return
	}

	// The sender is not retired, whatever the cause: a server in an incident may
	// send its directive on a 401.
	if cause != nil {
		p.recordFailure(now, cause)
	}
	if p.canFallBack() {
		p.fallBack(now, ttl, nil)
		return
	}
	p.initializers = nil
	p.emit(Transition{Kind: InitializationEnded, At: now, Source: sender.Name})
	p.startNext(now)
}

// fallBack begins a fallback. Its cause is nil if the server ordered it.
func (p *Plan) fallBack(now time.Time, ttl time.Duration, cause error) {
	next := p.fdv1.first()
	p.fallback = fallback{endsAt: p.expiry(now, ttl), awaitsFDv1: p.noDataSinceFallback}
	p.noDataSinceFallback = true
	p.status.Counts.Fallbacks++
	p.synchronizers.change(monitor.Available, monitor.Suspended)
	p.fdv1.forgetIntervals()
	p.emit(Transition{Kind: monitor.FellBack, At: now, Source: next.name(), From: p.turn.source.name(), Err: cause, Until: p.fallback.endsAt})
	p.activate(now, next)
}

func (p *Plan) replaceTTL(now time.Time, ttl time.Duration, cause error) {
	p.fallback.endsAt, p.fallback.overdue = p.expiry(now, ttl), false
	p.emit(Transition{Kind: monitor.TTLReplaced, At: now, Source: p.turn.source.name(), Err: cause, Until: p.fallback.endsAt})
}

// expiry is when a TTL that begins now ends.
func (p *Plan) expiry(now time.Time, ttl time.Duration) time.Time {
	return deadline.Later(now.Add(ttl), p.recoveredAt.Add(minRecoveryGap))
}

// endFallback recovers to the synchronizers, unless the recovery must wait for FDv1.
func (p *Plan) endFallback(now time.Time) {
	if f := &p.fallback; f.awaitsFDv1 && !f.overdue && p.turn.source != nil {
		f.endsAt, f.overdue = f.endsAt.Add(transferLimit), true
		p.emit(Transition{Kind: monitor.RecoveryDeferred, At: now, Source: p.turn.source.Name, Until: f.endsAt})
		return
	}
	p.fallback, p.recoveredAt = fallback{}, now
	p.status.Counts.Recoveries++
	p.synchronizers.change(monitor.Suspended, monitor.Available)
	p.synchronizers.forgetIntervals()
	p.fdv1.change(monitor.Retired, monitor.Available) // they were retired for this fallback only
	next := p.synchronizers.first()
	p.emit(Transition{Kind: monitor.Recovered, At: now, Source: next.name(), From: p.turn.source.name()})
	p.activate(now, next)
}

var errDrill = errors.New("a drill, ordered through FallBack")

// FallBack begins a drill: it acts as a directive from the server would.
func (p *Plan) FallBack(now time.Time, ttl time.Duration) error {
	switch {
	case !p.canFallBack():
		return errors.New("there is no synchronizer to fall back from")
	case p.status.State == Off:
		return p.status.LastError
	case p.fallback.active():
		p.replaceTTL(now, ttl, errDrill)
	default:
		p.cacheWaitEnd = time.Time{}
		p.fallBack(now, ttl, errDrill)
	}
	return nil
}
