package flagpipe

import (
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Resetting at the first data instead would let a server that accepts and then
// drops every connection be called once a second for ever.
const healthyAfter = time.Minute

// delays is the loop's one calculator of the wait between attempts.
type delays struct {
	curve        *backoff.ExponentialBackOff
	healthySince time.Time
}

func newDelays(shortest, longest time.Duration) delays {
	return delays{curve: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(shortest),
		backoff.WithMaxInterval(longest),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0), // its own jitter can exceed the cap
		backoff.WithMaxElapsedTime(0),      // by default it gives up after 15 minutes
	)}
}

func (d *delays) healthy(now time.Time) {
	if d.healthySince.IsZero() {
		d.healthySince = now
	}
}

func (d *delays) broken(now time.Time) {
	if !d.healthySince.IsZero() && now.Sub(d.healthySince) >= healthyAfter {
		d.curve.Reset()
	}
	d.healthySince = time.Time{}
}

func (d *delays) next() time.Duration {
	delay := d.curve.NextBackOff()
	return delay - jitter(delay/2)
}

// jitter draws uniformly from [0, limit].
func jitter(limit time.Duration) time.Duration { return rand.N(limit + 1) }
