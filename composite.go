package flagpipe

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/consumer"
	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A Composite runs one source at a time and holds the data that they deliver.
// Its methods are safe for concurrent use.
type Composite struct {
	hooks     atomic.Pointer[consumer.Hooks] // nil until Run is called
	loop      *loop
	publisher *publisher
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
	hooks := consumer.From(ctx)
	if !c.hooks.CompareAndSwap(nil, &hooks) {
		return errors.New("flagpipe: Run was already called")
	}
	l := c.loop
	l.hooks = hooks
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

// Unparsable lists the items held that the official SDK, plugged in through ldsdk,
// has found that it cannot parse, sorted by kind and key. Without ldsdk it is empty.
func (c *Composite) Unparsable() []pipeline.ItemID {
	if hooks := c.hooks.Load(); hooks != nil && hooks.Unparsable != nil {
		return hooks.Unparsable()
	}
	return nil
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
