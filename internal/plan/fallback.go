package plan

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
)

const minRecoveryGap = time.Second

var errNoFDv1Source = errors.New("the server's directive ordered a fallback to FDv1, and there is no FDv1 source to run")

// A fallback is the time for which a directive holds. The zero value is closed.
type fallback struct {
	endsAt time.Time
	// awaitsFDv1 makes the recovery wait until FDv1 delivers or fails. It is set after
	// a fallback and a recovery that delivered nothing, since a TTL that is too
	// short for FDv1's payload would otherwise starve the service.
	awaitsFDv1 bool
	overdue    bool // the TTL is up, and endsAt is the limit of that wait
}

func (f *fallback) open() bool { return !f.endsAt.IsZero() }

// release says that FDv1 has delivered or failed.
func (f *fallback) release(now time.Time) {
	if f.overdue {
		f.endsAt = now
	}
	f.awaitsFDv1, f.overdue = false, false
}

// directed handles a directive from the active source, and the error beside it.
func (p *Plan) directed(now time.Time, ttl time.Duration, cause error) {
	sender := p.turn.source
	if sender.Role == FDv1 {
		if p.fallback.open() {
			p.replaceTTL(now, ttl, nil)
		}
		if cause != nil {
			p.failed(now, cause)
		}
		return
	}

	// The sender is not retired, whatever the cause: a server in an incident may
	// send its directive on a 401.
	if cause != nil {
		p.recordFailure(now, cause)
	}
	if p.canFallBack {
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
	p.initializers = nil
	p.fallback = fallback{endsAt: p.expiry(now, ttl), awaitsFDv1: p.starved && next != nil}
	p.starved = true
	p.status.Counts.Fallbacks++
	p.synchronizers.change(Available, Suspended)
	p.fdv1.forgetIntervals()
	p.emit(Transition{Kind: FellBack, At: now, Source: next.name(), From: p.turn.source.name(), Err: cause, Until: p.fallback.endsAt})
	p.choose(now, next)
}

func (p *Plan) replaceTTL(now time.Time, ttl time.Duration, cause error) {
	p.fallback.endsAt, p.fallback.overdue = p.expiry(now, ttl), false
	p.emit(Transition{Kind: TTLReplaced, At: now, Source: p.turn.source.name(), Err: cause, Until: p.fallback.endsAt})
}

func (p *Plan) expiry(now time.Time, ttl time.Duration) time.Time {
	return deadline.Later(now.Add(ttl), p.recoveredAt.Add(minRecoveryGap))
}

// recover ends the fallback, unless it must wait for FDv1.
func (p *Plan) recover(now time.Time) {
	if f := &p.fallback; f.awaitsFDv1 && !f.overdue && p.turn.source != nil {
		f.endsAt, f.overdue = f.endsAt.Add(transferLimit), true
		p.emit(Transition{Kind: RecoveryDeferred, At: now, Source: p.turn.source.Name, Until: f.endsAt})
		return
	}
	p.fallback, p.recoveredAt = fallback{}, now
	p.status.Counts.Recoveries++
	p.synchronizers.change(Suspended, Available)
	p.synchronizers.forgetIntervals()
	p.fdv1.change(Retired, Available) // they were retired for this fallback only
	next := p.synchronizers.first()
	p.emit(Transition{Kind: Recovered, At: now, Source: next.name(), From: p.turn.source.name()})
	p.choose(now, next)
}
