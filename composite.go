package flagpipe

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A Composite runs one source at a time and holds the data that they deliver.
// Its methods are safe for concurrent use.
type Composite struct {
	started atomic.Bool
	loop    *loop
	board   *board
}

// New checks cfg and returns a Composite that has no data yet. Nothing starts
// before [Composite.Run].
func New(cfg Config) (*Composite, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("flagpipe: %w", err)
	}
	cfg = cfg.withDefaults()
	l := &loop{cfg: cfg, plan: newPlan(cfg, time.Now()), data: &store.Snapshot{}}
	l.board = newBoard(l.plan.report(), l.data)
	return &Composite{loop: l, board: l.board}, nil
}

// Run keeps the data current until ctx ends, then stops the source, writes the
// cache and returns nil. It may be called once.
//
// If every source is retired before there is anything to serve, Run returns an
// error that wraps [ErrExhausted]. Once Ready it returns no error, so that a
// stray 403 cannot take down a service that runs it in an errgroup.
func (c *Composite) Run(ctx context.Context) error {
	if c.started.Swap(true) {
		return errors.New("flagpipe: Run was already called")
	}
	l := c.loop
	l.group.Go(func() error { return l.run(ctx) })
	err := l.group.Wait()

	l.plan.stop(time.Now())
	c.board.publish(l.plan.report(), l.data)
	c.board.close()
	return err
}

// WaitReady blocks until the Composite is Ready. It fails if Run ends without
// data, or if ctx ends first; either error also wraps the last source error.
func (c *Composite) WaitReady(ctx context.Context) error {
	var cause error
	select {
	case <-c.board.ready:
	case <-c.board.closed:
		cause = errors.New("stopped")
	case <-ctx.Done():
		cause = ctx.Err()
	}
	switch status := &c.board.latest().status; {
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

// Snapshot returns the current data, without waiting. It is never nil.
func (c *Composite) Snapshot() *store.Snapshot { return c.board.latest().data }

// Status returns the current status, without waiting.
func (c *Composite) Status() Status { return c.board.latest().status.clone() }

// The loop is the one writer. The plan makes the decisions; the loop carries
// them out, and tells the plan what happened. Only run's goroutine touches it.
type loop struct {
	cfg     Config
	plan    *plan
	data    *store.Snapshot
	attempt attempt // zero when no source's Run is under way
	cache   *cacheWriter
	board   *board
	group   errgroup.Group // the loop, the attempt and the cache writer
}

func (l *loop) run(ctx context.Context) error {
	var recovery, deadline alarm
	defer func() {
		recovery.set(time.Time{})
		deadline.set(time.Time{})
		l.attempt.detach()
		l.publish() // data that came just before the stop goes to the cache too
		l.cache.close()
	}()

	l.begin(ctx)
	for ctx.Err() == nil {
		l.reconcile(ctx, time.Now())
		l.publish()
		if err := l.plan.hopeless(); err != nil {
			return fmt.Errorf("flagpipe: %w", err)
		}
		recovery.set(l.plan.fallback.endsAt)
		deadline.set(l.plan.nextDeadline())

		// The plan acts on what is due at the top of the loop, in a fixed order, so
		// it does not matter which of two ready cases select picks.
		select {
		case <-ctx.Done():
		case <-recovery.c:
			recovery.rang()
		case <-deadline.c:
			deadline.rang()
		case result, open := <-l.attempt.results:
			l.receive(ctx, result, open)
		case err := <-l.attempt.returned:
			l.attempt.detach()
			l.attempt = attempt{}
			if ctx.Err() == nil {
				l.plan.ended(time.Now(), err)
			}
		}
	}
	return nil
}

func (l *loop) begin(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	began := time.Now()
	l.openCache(ctx)
	l.plan.begin(began)
}

// reconcile makes the running source the one that the plan wants. The plan
// names no successor until the old attempt has ended.
func (l *loop) reconcile(ctx context.Context, now time.Time) {
	l.plan.expire(now)
	if !l.plan.turn.running {
		l.attempt.detach()
	}
	if next := l.plan.start(now); next != nil {
		req := pipeline.Request{Logger: l.cfg.Logger.With("source", next.Name)}
		if l.plan.trustsSelector() {
			req.Selector = l.data.Selector()
		}
		l.attempt = attach(ctx, &l.group, next.source, req)
	}
}

// receive applies a result's data, then hands the rest of it to the plan.
func (l *loop) receive(ctx context.Context, r pipeline.Result, open bool) {
	arrived := time.Now()
	var rejected error
	switch {
	case ctx.Err() != nil:
		return
	case !open:
		rejected = errors.New("the source closed the loop's channel")
	case r.EnvironmentID != "":
		l.plan.status.EnvironmentID = r.EnvironmentID
	}
	if r.Data != nil {
		if rejected = l.accept(ctx, *r.Data); ctx.Err() != nil {
			return
		}
		if r.Err != nil || r.Fallback != nil || l.plan.turn.slot.Role == RoleInitializer {
			l.publish() // watchers see the data, and its source, before the transition that follows
		}
	}
	l.plan.received(arrived, r, rejected)
}

func (l *loop) publish() {
	status := l.plan.report()
	l.board.publish(status, l.data)
	if status.State == Valid {
		l.cache.offer(l.data, status.ConfirmedAt)
	}
}
