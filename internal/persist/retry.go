package persist

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

// A retry is a backoff and its timer.
type retry struct {
	backoff.BackOff
	due <-chan time.Time // nil unless it is running
}

func newRetry(first, longest time.Duration, multiplier float64) retry {
	return retry{BackOff: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first), backoff.WithMaxInterval(longest), backoff.WithMultiplier(multiplier),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))}
}

func (r *retry) start() { r.due = time.After(r.NextBackOff()) }

func (r *retry) reset() {
	r.Reset()
	r.due = nil
}
