package supervisor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const abandonAfter = 5 * time.Second

var errAbandoned = fmt.Errorf("abandoned: still running %v after it was cancelled", abandonAfter)

// run calls the source outside the errgroup, so that one which ignores its context
// cannot hold up a successor or the shutdown.
func (s *Supervisor) run(ctx context.Context, source pipeline.Source, req pipeline.Request, out chan<- pipeline.Result) error {
	done := make(chan error, 1)
	go func() {
		err := errors.New("the source's goroutine exited without returning")
		defer func() {
			if value := recover(); value != nil {
				err = s.cfg.Clean(fmt.Errorf("panic: %v", value))
				req.Logger.Error("panic recovered", "error", err, "stack", string(debug.Stack()))
			}
			done <- err
		}()
		if ctx.Err() != nil {
			err = ctx.Err()
			return
		}
		err = source.Run(ctx, req, out)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(abandonAfter):
		req.Logger.Error("source abandoned", "error", errAbandoned)
		return errAbandoned
	}
}

// reports collects what a source says through its context. Nothing in it makes a
// deadline sooner, so it waits until the loop next wakes.
type reports struct {
	mu                          sync.Mutex
	firstProgress, lastProgress time.Time
	interval                    time.Duration
}

func (r *reports) into(ctx context.Context) context.Context {
	ctx = pipeline.WithProgress(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lastProgress = time.Now()
		if r.firstProgress.IsZero() {
			r.firstProgress = r.lastProgress
		}
	})
	return pipeline.WithInterval(ctx, func(interval time.Duration) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.interval = interval
	})
}

// take returns the progress since its last call, which is zero if there was none.
func (r *reports) take() (first, last time.Time, interval time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first, last = r.firstProgress, r.lastProgress
	r.firstProgress, r.lastProgress = time.Time{}, time.Time{}
	return first, last, r.interval
}
