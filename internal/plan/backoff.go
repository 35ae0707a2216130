package plan

import "time"

// Resetting at the first data instead would let a server that accepts and then
// drops every connection be called once a second for ever.
const healthyAfter = time.Minute

// backoff counts the delays since the last long spell of health.
type backoff struct {
	delays       int
	healthySince time.Time
}

func (b *backoff) beginHealth(now time.Time) {
	if b.healthySince.IsZero() {
		b.healthySince = now
	}
}

func (b *backoff) endHealth(now time.Time) {
	if !b.healthySince.IsZero() && now.Sub(b.healthySince) >= healthyAfter {
		b.delays = 0
	}
	b.healthySince = time.Time{}
}

// backOff ends the attempt, and has next start after the backoff.
func (p *Plan) backOff(now time.Time, next *sourceState) {
	if next != p.turn.source {
		p.switchTo(now, next)
	}
	delay := doubled(p.cfg.MinBackoff, p.backoff.delays, max(p.cfg.MaxBackoff, next.interval))
	p.backoff.delays++
	p.refresh.inRound = false
	p.turn.running, p.turn.startAt = false, now.Add(delay-p.jitter(delay/2))
	p.emit(Transition{Kind: BackingOff, At: now, Source: next.Name, Until: p.startsAt()})
}

// doubled returns d doubled so many times, up to limit.
func doubled(d time.Duration, times int, limit time.Duration) time.Duration {
	if d > limit>>times {
		return limit
	}
	return d << times
}
