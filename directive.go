package flagpipe

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const maxTTL = time.Hour

var errNoFDv1Source = errors.New("the server's directive ordered a fallback to FDv1, and there is no FDv1 source to run")

// ttlOf is the TTL rule. A TTL that the server chose is used exactly. The
// default is spread out, so that a fleet does not come back all at once.
func ttlOf(d pipeline.Directive) time.Duration {
	if d.TTL > 0 && d.TTL <= maxTTL {
		return d.TTL
	}
	return maxTTL - jitter(maxTTL/2)
}

// A fallbackWindow is the time for which a directive holds. The zero value is closed.
type fallbackWindow struct{ endsAt time.Time }

func (w fallbackWindow) open() bool { return !w.endsAt.IsZero() }

func windowFor(arrived time.Time, d pipeline.Directive) fallbackWindow {
	return fallbackWindow{endsAt: arrived.Add(ttlOf(d))}
}

// directed handles a directive from the active source, and the error beside it.
func (p *plan) directed(arrived time.Time, d pipeline.Directive, cause error) {
	sender := p.turn.slot
	if sender.Role == RoleFDv1 {
		if p.fallback.open() {
			p.fallback = windowFor(arrived, d)
			p.log.Debug("fallback TTL replaced", "source", sender.Name, "recovers_at", p.fallback.endsAt)
		}
		if cause != nil {
			p.failed(arrived, cause)
		}
		return
	}

	// The sender is not retired, whatever the cause: a server in an incident may
	// send its directive on a 401.
	if cause != nil {
		p.charge(arrived, cause)
	}
	p.initializers = nil
	if !p.canFallBack {
		p.log.Info("directive ends initialization", "source", sender.Name)
		p.startNext(arrived)
		return
	}
	p.fallback = windowFor(arrived, d)
	p.status.Counts.Fallbacks++
	p.synchronizers.change(Available, Suspended)
	p.log.Warn("falling back to FDv1", "source", sender.Name,
		"ttl", p.fallback.endsAt.Sub(arrived), "recovers_at", p.fallback.endsAt)
	p.choose(arrived, p.fdv1.first())
}

// recover ends the fallback. An FDv1 source was retired for this one only.
func (p *plan) recover(now time.Time) {
	p.fallback = fallbackWindow{}
	p.status.Counts.Recoveries++
	p.synchronizers.change(Suspended, Available)
	p.fdv1.change(Retired, Available)
	p.log.Info("recovering to FDv2", "cause", "the fallback's TTL is up")
	p.choose(now, p.synchronizers.first())
}
