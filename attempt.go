package flagpipe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/link"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	abandonAfter = 5 * time.Second
	maxErrorText = 2000 // bytes
)

var errClosedChannel = errors.New("the source closed the loop's channel")

var errAbandoned = fmt.Errorf("abandoned: still running %v after it was cancelled", abandonAfter)

// An attempt is one call of a source's Run. Each has a channel of its own, so
// nothing that a detached source sends can reach the loop.
type attempt struct {
	plan.Start
	results  <-chan pipeline.Result // nil once detached
	returned <-chan error           // Run's error, or errAbandoned
	cancel   context.CancelFunc
	link     *link.Link // nil once detached
	key      string     // that its results were fetched with, if keys can change
	newKey   bool       // key is not the one that the data held was fetched with
	hasBasis bool       // a Partial or a None has something to build on
}

func attach(ctx context.Context, group *errgroup.Group, source pipeline.Source, req pipeline.Request, link *link.Link) attempt {
	ctx, cancel := context.WithCancel(link.Into(ctx))
	results := make(chan pipeline.Result)
	returned := make(chan error, 1)
	group.Go(func() error {
		returned <- supervise(ctx, source, req, results)
		return nil
	})
	return attempt{results: results, returned: returned, cancel: cancel, link: link, hasBasis: req.Selector.State != ""}
}

// detach stops reading from the source and cancels it. The loop goes on, timers
// and all, while it waits on returned.
func (a *attempt) detach() {
	if a.results != nil {
		a.results, a.link = nil, nil
		a.cancel()
	}
}

// supervise runs the source outside the errgroup, so that one which ignores its
// context cannot hold up a successor or the shutdown.
func supervise(ctx context.Context, source pipeline.Source, req pipeline.Request, out chan<- pipeline.Result) error {
	done := make(chan error, 1)
	go func() {
		err := errors.New("the source's goroutine exited without returning")
		defer func() { done <- err }()
		defer catchPanic(req.Logger, &err)
		if err = ctx.Err(); err == nil {
			err = source.Run(ctx, req, out)
		}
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

// bounded keeps a source's error, which may quote its server, from flooding logs and the status.
func bounded(err error) error {
	if err == nil || len(err.Error()) <= maxErrorText {
		return err
	}
	return redact.Reword(err, redact.Cut(err.Error(), maxErrorText))
}

// catchPanic, deferred, turns a panic in a user's code into its error.
func catchPanic(log *slog.Logger, err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v", value)
		log.Error("panic recovered", "error", *err, "stack", string(debug.Stack()))
	}
}
