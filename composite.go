package flagpipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport"
)

// A Composite runs one source at a time and holds the data that they deliver.
// Its methods are safe for concurrent use.
type Composite struct {
	started    atomic.Bool
	unparsable atomic.Pointer[func() []pipeline.ItemID]
	loop       *loop
}

// New checks cfg and returns a Composite that has no data yet. Nothing starts
// before [Composite.Run].
func New(cfg Config) (*Composite, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("flagpipe: %w", err)
	}
	return &Composite{loop: newLoop(cfg.withDefaults())}, nil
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

	l.sources.Stop(time.Now())
	l.publish()
	l.hub.Close()
	return err
}

// WaitReady blocks until the Composite is Ready. It fails if Run ends without
// data, or if ctx ends first; either error also wraps the last source error.
func (c *Composite) WaitReady(ctx context.Context) error {
	status := &c.loop.hub.Await(ctx, func(p *published) bool { return p.status.Ready }).status
	switch cause := cmp.Or(ctx.Err(), errStopped); {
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
func (c *Composite) Snapshot() *store.Snapshot { return c.loop.hub.Latest().data }

// Status returns the current status, without waiting.
func (c *Composite) Status() Status { return c.loop.hub.Latest().status.clone() }

// Current returns a snapshot and the status that belongs to it. Separate calls of
// Snapshot and Status may have a change between them.
func (c *Composite) Current() (*store.Snapshot, Status) {
	now := c.loop.hub.Latest()
	return now.data, now.status.clone()
}

// Keyring returns [Config.Keyring], or an empty one. It is for code that sends the
// server more than requests for flags, as a relay does with events.
func (c *Composite) Keyring() *transport.Keyring { return c.loop.cfg.Keyring }

// Unparsable lists the items that the official SDK has been found unable to parse,
// sorted by kind and key. Packages ldsdk and relay look for them.
func (c *Composite) Unparsable() (ids []pipeline.ItemID) {
	if list := c.unparsable.Load(); list != nil {
		ids = slices.Clone((*list)())
	}
	for _, faults := range c.loop.hub.Latest().faults {
		ids = slices.AppendSeq(ids, maps.Keys(faults))
	}
	slices.SortFunc(ids, pipeline.ItemID.Compare)
	return slices.Compact(ids)
}

// SetParser makes the pipeline call parse on each item that would replace another. After an
// error the version held stays, in the cache too, and [Composite.Unparsable] lists the item.
// The loop waits for parse, and may call it from several goroutines. A second call replaces
// the first, and packages ldsdk and relay each make one.
func (c *Composite) SetParser(parse func(pipeline.Item) error) { c.loop.parser.Store(&parse) }

// ReportUnparsable adds what list returns to [Composite.Unparsable]. It is for the items
// held that do not parse, and had no earlier version. list must not block, and must be safe for concurrent use.
func (c *Composite) ReportUnparsable(list func() []pipeline.ItemID) { c.unparsable.Store(&list) }

// ReportStore sets [Status.StoreError], or clears it if err is nil. It is for code that
// copies the data to a persistent store. It returns once the status shows it, or ctx ends.
func (c *Composite) ReportStore(ctx context.Context, err error) {
	_ = c.do(ctx, func() { c.loop.status.StoreError = c.loop.clean(err) }) // a stopped pipeline has no status to change
}

// run is the select loop. The plan acts on what is due at its top, in a fixed
// order, so it does not matter which of two ready cases select picks.
func (l *loop) run(ctx context.Context) error {
	var recovery, wake deadline.Alarm
	defer func() {
		recovery.Stop()
		wake.Stop()
		l.sources.Detach()
		l.overrides.source.Detach()
		l.publish() // data that came just before the stop goes to the cache too
		cache.Close(l.cache, l.overrides.kept)
		l.cache = nil
	}()

	l.begin(ctx)
	for ctx.Err() == nil {
		overridesAt := l.advanceOverrides(ctx)
		orders := l.sources.Advance(ctx, l.group)
		l.publish()
		if orders.FatalErr != nil && !l.expectsOffers.Load() {
			return fmt.Errorf("flagpipe: %w", orders.FatalErr)
		}
		recovery.Set(orders.RecoverAt)
		wake.Set(deadline.Earliest(orders.WakeAt, overridesAt))

		select {
		case <-ctx.Done():
		case <-recovery.C:
			recovery.Stop()
		case <-wake.C:
			wake.Stop()
		case result, open := <-l.sources.Results:
			l.receive(ctx, result, open)
		case err := <-l.sources.Returned:
			l.sources.Ended(ctx, err)
		case result, open := <-l.overrides.source.Results:
			l.receiveOverrides(ctx, result, open)
		case err := <-l.overrides.source.Returned:
			l.overrides.source.Ended(ctx, err)
		case command := <-l.commands:
			command()
		}
	}
	return nil
}
