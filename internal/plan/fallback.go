package plan

import (
	"errors"
	"time"
)

var errNoFDv1Source = errors.New("the server's directive ordered a fallback to FDv1, and there is no FDv1 source to run")

// A fallback is the time for which a directive holds. The zero value is closed.
type fallback struct{ endsAt time.Time }

func (f fallback) open() bool { return !f.endsAt.IsZero() }

// directed handles a directive from the active source, and the error beside it.
func (p *Plan) directed(now time.Time, ttl time.Duration, cause error) {
	sender := p.turn.source
	if sender.Role == FDv1 {
		if p.fallback.open() {
			p.fallback.endsAt = now.Add(ttl)
			p.emit(Transition{Kind: TTLReplaced, At: now, Source: sender.Name, Until: p.fallback.endsAt})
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
	p.initializers = nil
	if !p.canFallBack {
		p.emit(Transition{Kind: InitializationEnded, At: now, Source: sender.Name})
		p.startNext(now)
		return
	}
	p.fallback.endsAt = now.Add(ttl)
	p.status.Counts.Fallbacks++
	p.synchronizers.change(Available, Suspended)
	next := p.fdv1.first()
	p.emit(Transition{Kind: FellBack, At: now, Source: next.name(), From: sender.Name, Until: p.fallback.endsAt})
	p.choose(now, next)
}

// recover ends the fallback. An FDv1 source was retired for this one only.
func (p *Plan) recover(now time.Time) {
	p.fallback = fallback{}
	p.status.Counts.Recoveries++
	p.synchronizers.change(Suspended, Available)
	p.fdv1.change(Retired, Available)
	next := p.synchronizers.first()
	p.emit(Transition{Kind: Recovered, At: now, Source: next.name(), From: p.turn.source.name()})
	p.choose(now, next)
}
