package plan

import (
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"
)

const (
	// healthyAfter is how long a source must deliver for the backoff to start over. If
	// the first data were enough, a server that accepts and then drops every
	// connection would be called once a second for ever.
	healthyAfter = time.Minute
	// maxRejectionWait keeps a pipeline whose stage rejects every transfer to about 25
	// downloads an hour.
	maxRejectionWait = 5 * time.Minute
)

// newDoubling returns waits that double without end. Callers cap them, and take the jitter
// from the plan's random source, so that a run can be replayed from its seed.
func newDoubling(first time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first), backoff.WithMultiplier(2), backoff.WithMaxInterval(math.MaxInt64),
		backoff.WithRandomizationFactor(0), backoff.WithMaxElapsedTime(0), backoff.WithClockProvider(stoppedClock{}))
}

// A stoppedClock keeps the backoff library from reading the real clock.
type stoppedClock struct{}

func (stoppedClock) Now() time.Time { return time.Time{} }

// lessUpToHalf takes a random 0 to 50% off a wait.
func (p *Plan) lessUpToHalf(wait time.Duration) time.Duration { return wait - p.jitter(wait/2) }

// attemptBackoff gives the waits between attempts. It starts over after healthyAfter of health.
type attemptBackoff struct {
	waits        backoff.BackOff
	healthySince time.Time
}

func (b *attemptBackoff) beginHealth(now time.Time) {
	if b.healthySince.IsZero() {
		b.healthySince = now
	}
}

func (b *attemptBackoff) endHealth(now time.Time) {
	if !b.healthySince.IsZero() && now.Sub(b.healthySince) >= healthyAfter {
		b.waits.Reset()
	}
	b.healthySince = time.Time{}
}

// backOff ends the attempt, and schedules the next source to start after the backoff.
func (p *Plan) backOff(now time.Time, next *sourceState) {
	if next != p.turn.source {
		p.switchTo(now, next)
	}
	wait := min(p.backoff.waits.NextBackOff(), max(p.cfg.MaxBackoff, next.interval))
	p.refresh.inRound = false
	p.turn.running, p.turn.startAt = false, now.Add(p.lessUpToHalf(wait))
	p.emit(Transition{Kind: BackingOff, At: now, Source: next.Name, Until: p.startsAt()})
}

// rejectionBackoff spaces out the downloads of data that the loop keeps rejecting. Every
// source would bring the same data, so all of them wait.
type rejectionBackoff struct {
	waits     backoff.BackOff
	waitUntil time.Time
}

func (p *Plan) waitAfterRejection(now time.Time) {
	// The ordinary backoff covers the short waits, and does not delay a switch of source.
	if wait := min(p.rejections.waits.NextBackOff(), maxRejectionWait); wait > p.cfg.MaxBackoff {
		p.rejections.waitUntil = now.Add(p.lessUpToHalf(wait))
	}
}
