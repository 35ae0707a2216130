package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"
)

// maxFetchTime keeps a fetch that hangs from leaving the state Valid for good.
const maxFetchTime = 10 * time.Minute

// NewPoller returns a source that calls fetch at once, and then after each interval.
// An interval that is not positive means 30s.
//
// fetch makes one request, and its context ends after 10 minutes. req.Selector names
// the data held, including what earlier calls brought. An error ends the attempt, and
// the loop then waits at least the interval if the source has ever delivered, so a
// failing server is not asked more often than a healthy one. A directive that fetch
// returns beside an error still counts.
func NewPoller(name string, interval time.Duration, fetch func(ctx context.Context, req Request) (Result, error)) Source {
	if interval <= 0 {
		interval = 30 * time.Second
	}
	return NewSource(name, func(ctx context.Context, req Request, out chan<- Result) error {
		if report, ok := ctx.Value(intervalKey{}).(func(time.Duration)); ok {
			report(interval)
		}
		for {
			fetching, cancel := context.WithTimeoutCause(ctx, maxFetchTime,
				fmt.Errorf("the poll did not finish within %v: %w", maxFetchTime, os.ErrDeadlineExceeded))
			result, err := fetch(fetching, req)
			cancel()
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil && result.Fallback == nil {
				return err
			}
			if set := result.Data; set != nil {
				req.Refresh = false
				if set.Intent != None {
					req.Selector = set.Selector
				}
			}
			result.Err = cmp.Or(err, result.Err)
			if err := cmp.Or(Send(ctx, out, result), err); err != nil {
				return err
			}
			select {
			case <-time.After(interval):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

// WithInterval returns a context in which a source from [NewPoller] calls report with
// its interval. The loop uses it, and so may a source's test.
func WithInterval(ctx context.Context, report func(time.Duration)) context.Context {
	return context.WithValue(ctx, intervalKey{}, report)
}

type intervalKey struct{}
