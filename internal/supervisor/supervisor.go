// Package supervisor starts and stops sources as a plan orders, one at a time.
//
// It has no loop of its own. Its owner selects on [Supervisor.Results] and
// [Supervisor.Returned], and calls every method from that one goroutine.
package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/pipeline"
)

// Config configures a [Supervisor]. Every field is required.
type Config struct {
	Plan *plan.Plan
	// Sources are numbered as the plan numbers them.
	Sources []pipeline.Source
	Logger  *slog.Logger
	// Request describes the data held to a source that is about to start.
	Request func(plan.Start) pipeline.Request
	// Clean makes a source's error fit for a log. Any goroutine may call it.
	Clean func(error) error
}

// A Supervisor has at most one attempt, which is one call of a source's Run. Each has
// channels of its own, so nothing that a detached source sends can reach the loop.
type Supervisor struct {
	*plan.Plan
	cfg Config

	// Results is nil once the attempt is detached, and Returned once it has returned.
	Results  <-chan pipeline.Result
	Returned <-chan error
	// Attempt describes the latest attempt.
	Attempt plan.Start

	cancel  context.CancelFunc
	reports *reports // nil once the attempt is detached
}

// New returns a supervisor that starts nothing before [Supervisor.Advance].
func New(cfg Config) *Supervisor { return &Supervisor{Plan: cfg.Plan, cfg: cfg} }

// Advance has the plan act on what is due, and makes the running source the one that
// the plan wants. A new attempt joins group.
func (s *Supervisor) Advance(ctx context.Context, group *errgroup.Group) plan.Orders {
	s.TakeReports()
	orders := s.Plan.Advance(time.Now())
	if orders.Detach {
		s.Detach()
	}
	if orders.Start != nil {
		s.attach(ctx, group, *orders.Start)
	}
	return orders
}

func (s *Supervisor) attach(ctx context.Context, group *errgroup.Group, start plan.Start) {
	req := s.cfg.Request(start)
	req.Logger, req.Refresh = s.cfg.Logger.With("source", start.Name), start.ForRefresh
	results, returned := make(chan pipeline.Result), make(chan error, 1)
	s.Results, s.Returned, s.reports = results, returned, &reports{}
	s.Attempt = start
	ctx, s.cancel = context.WithCancel(s.reports.into(ctx))
	group.Go(func() error {
		returned <- s.run(ctx, s.cfg.Sources[start.Source], req, results)
		return nil
	})
}

// Detach stops reading from the source and cancels it. The loop goes on, timers and
// all, until Returned is ready.
func (s *Supervisor) Detach() {
	if s.Results != nil {
		s.Results, s.reports = nil, nil
		s.cancel()
	}
}

// TakeReports tells the plan of the attempt's progress and poll interval.
func (s *Supervisor) TakeReports() {
	if s.reports == nil {
		return
	}
	first, last, interval := s.reports.take()
	s.Polls(interval)
	if !last.IsZero() {
		s.Progressed(first, last)
	}
}

// Ended takes what came from Returned.
func (s *Supervisor) Ended(ctx context.Context, err error) {
	s.TakeReports()
	s.Detach()
	s.Returned = nil
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, errAbandoned):
		s.Abandoned(time.Now(), err)
	default:
		s.Plan.Ended(time.Now(), s.cfg.Clean(err))
	}
}
