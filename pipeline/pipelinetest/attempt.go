package pipelinetest

import (
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// An attempt is one call of Run.
type attempt struct {
	cancel   context.CancelFunc
	out      chan pipeline.Result
	returned chan struct{}
	err      error // Run's, once returned is closed
}

// startAttempt marks the attempt's goroutines with label.
func startAttempt(source pipeline.Source, req pipeline.Request, label string) *attempt {
	ctx, cancel := context.WithCancel(context.Background())
	a := &attempt{cancel: cancel, out: make(chan pipeline.Result), returned: make(chan struct{})}
	go pprof.Do(ctx, pprof.Labels("pipelinetest", label), func(ctx context.Context) {
		defer close(a.returned)
		defer func() {
			if value := recover(); value != nil {
				a.err = fmt.Errorf("panic: %v", value)
			}
		}()
		a.err = source.Run(ctx, req, a.out)
	})
	return a
}

// stop cancels the attempt, and reports whether it returned in time.
func (a *attempt) stop() bool {
	a.cancel()
	select {
	case <-a.returned:
		return true
	case <-time.After(stopWithin):
		return false
	}
}

// release ends the attempt. It receives, to free a source that is stuck in a bare send.
func (a *attempt) release() {
	a.cancel()
	for out, timeout := a.out, time.After(stopWithin); ; {
		select {
		case _, open := <-out:
			if !open {
				out = nil
			}
		case <-a.returned:
			return
		case <-timeout:
			return
		}
	}
}

// goroutines returns the stacks of those that carry the profiler label, which
// every goroutine inherits from the one that started it.
func goroutines(label string) string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	stacks := strings.Split(profile.String(), "\n\n")
	return strings.Join(slices.DeleteFunc(stacks, func(s string) bool { return !strings.Contains(s, label) }), "\n\n")
}
