package flagpipe

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A Composite runs one source at a time and holds the data that they deliver.
// Its methods are safe for concurrent use.
type Composite struct {
	started    atomic.Bool
	unparsable atomic.Pointer[func() []pipeline.ItemID]
	loop       *loop
	publisher  *publisher
}

// New checks cfg and returns a Composite that has no data yet. Nothing starts
// before [Composite.Run].
func New(cfg Config) (*Composite, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("flagpipe: %w", err)
	}
	l := newLoop(cfg.withDefaults())
	return &Composite{loop: l, publisher: l.publisher}, nil
}

// Run keeps the data current until ctx ends, then stops the source, gives the
// cache's last write up to 5s, and returns nil. It may be called once.
//
// If every source is retired before there is anything to serve, Run returns an
// error that wraps [ErrExhausted]. Once Ready it returns no error, so that a
// stray 403 cannot take down a service that runs it in an errgroup.
func (c *Composite) Run(ctx context.Context) error {
	if c.started.Swap(true) {
		return errors.New("flagpipe: Run was already called")
	}
	l := c.loop
	l.group, ctx = errgroup.WithContext(ctx)
	l.group.Go(func() error { return l.run(ctx) })
	err := l.group.Wait()

	l.plan.Stop(time.Now())
	l.publish()
	c.publisher.close()
	return err
}

// WaitReady blocks until the Composite is Ready. It fails if Run ends without
// data, or if ctx ends first; either error also wraps the last source error.
func (c *Composite) WaitReady(ctx context.Context) error {
	var cause error
	select {
	case <-c.publisher.ready:
	case <-c.publisher.closed:
		cause = errStopped
	case <-ctx.Done():
		cause = ctx.Err()
	}
	switch status := &c.publisher.latest().status; {
	case status.Ready:
		return nil
	case errors.Is(status.LastError, ErrExhausted):
		return fmt.Errorf("flagpipe: %w", status.LastError)
	case status.LastError != nil:
		return fmt.Errorf("flagpipe: no data: %w; last error: %w", cause, status.LastError)
	default:
		return fmt.Errorf("flagpipe: no data: %w", cause)
	}
}

// Snapshot returns the current data, with any overrides laid over it, without
// waiting. It is never nil.
func (c *Composite) Snapshot() *store.Snapshot { return c.publisher.latest().data }

// Status returns the current status, without waiting.
func (c *Composite) Status() Status { return c.publisher.latest().status.clone() }

// Current returns a snapshot and the status that belongs to it. Separate calls of
// Snapshot and Status may have a change between them.
func (c *Composite) Current() (*store.Snapshot, Status) {
	now := c.publisher.latest()
	return now.data, now.status.clone()
}

// Unparsable lists the items held that the official SDK has been found unable to
// parse, sorted by kind and key. Packages ldsdk and relay look for them.
func (c *Composite) Unparsable() []pipeline.ItemID {
	if list := c.unparsable.Load(); list != nil {
		return (*list)()
	}
	return nil
}

// ReportUnparsable is for code that parses the items: list then answers
// [Composite.Unparsable]. It must not block, and must be safe for concurrent use.
func (c *Composite) ReportUnparsable(list func() []pipeline.ItemID) { c.unparsable.Store(&list) }

// ReportStore is for code that copies the data to a persistent store: it sets
// [Status.StoreError], which nil clears. It waits for the loop, or until ctx ends.
func (c *Composite) ReportStore(ctx context.Context, err error) {
	_ = c.do(ctx, func() { c.loop.storeErr = bounded(err) }) // a stopped pipeline has no status to change
}

// run is the select loop. The plan acts on what is due at its top, in a fixed
// order, so it does not matter which of two ready cases select picks.
func (l *loop) run(ctx context.Context) error {
	var recovery, wake deadline.Alarm
	defer func() {
		recovery.Stop()
		wake.Stop()
		l.attempt.detach()
		l.publish() // data that came just before the stop goes to the cache too
		l.cache.Close()
	}()

	l.begin(ctx)
	for ctx.Err() == nil {
		l.takeReport()
		orders := l.plan.Advance(time.Now())
		l.obey(ctx, orders)
		l.publish()
		if orders.FatalErr != nil {
			return fmt.Errorf("flagpipe: %w", orders.FatalErr)
		}
		recovery.Set(orders.RecoverAt)
		wake.Set(orders.WakeAt)

		select {
		case <-ctx.Done():
		case <-recovery.C:
			recovery.Stop()
		case <-wake.C:
			wake.Stop()
		case result, open := <-l.attempt.results:
			l.receive(ctx, result, open)
		case command := <-l.commands:
			command()
		case err := <-l.attempt.returned:
			l.ended(ctx, err)
		}
	}
	return nil
}
