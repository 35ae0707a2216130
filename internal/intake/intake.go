// Package intake takes change sets into the data: through the checks, then the stages,
// then the rule that keeps flags from going backwards.
//
// That rule is in age.go. Every state of the data has the time at which the server
// last vouched for it, and only the server's own word may replace it with an earlier one.
package intake

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// Held is the data, and what is known of its age.
type Held struct {
	// Data is empty, and Loaded false, until a change set has been applied.
	Data   *store.Snapshot
	Loaded bool
	// TakenAt is when the latest change set was applied.
	TakenAt time.Time
	// ConfirmedAt is when the server last vouched for Data, or zero if that is unknown.
	ConfirmedAt time.Time
	// ServerDigest is set if Data came through a relay; see [pipeline.Result].
	ServerDigest string
}

// An Intake is not safe for concurrent use.
type Intake struct {
	Held
	stages []pipeline.Stage
	logger *slog.Logger
}

// New returns an intake that holds nothing.
func New(stages []pipeline.Stage, logger *slog.Logger) *Intake {
	return &Intake{Held: Held{Data: &store.Snapshot{}}, stages: stages, logger: logger}
}

// An Offer is a change set and where it comes from.
type Offer struct {
	Set    pipeline.ChangeSet
	Source string
	// HasBasis means that a Partial or a None has something to build on.
	HasBasis bool
	Dating
}

// Take applies the offer whole, and returns its change set as the stages left it. After
// an error nothing has changed. The error wraps [pipeline.ErrInvalidData] if the set was
// rejected, and is a [*PassedOverError] if it was sound but not new enough.
func (in *Intake) Take(ctx context.Context, o Offer) (pipeline.ChangeSet, error) {
	if err := check(o.Set, o.HasBasis); err != nil {
		return o.Set, err
	}
	if o.Trust == IfEmpty && in.Loaded {
		return o.Set, &PassedOverError{held: in.ConfirmedAt}
	}
	set, err := in.runStages(ctx, o)
	if err != nil {
		return set, err
	}
	if err := ctx.Err(); err != nil {
		return set, err
	}
	now := time.Now()
	next := in.Data.ApplyFrom(set, store.Origin{Source: o.Source, Since: now})
	if in.wouldGoBack(o.Dating, next) {
		return set, &PassedOverError{held: in.ConfirmedAt, offered: o.ConfirmedAt}
	}
	in.Held = Held{Data: next, Loaded: true, TakenAt: now, ConfirmedAt: in.confirmedAfter(o.Dating), ServerDigest: o.ServerDigest}
	return set, nil
}

func (in *Intake) runStages(ctx context.Context, o Offer) (set pipeline.ChangeSet, err error) {
	set = o.Set
	for i, stage := range in.stages {
		if set, err = in.runStage(ctx, stage, pipeline.StageInput{Set: set, Source: o.Source, Held: in.Data}); err != nil {
			return set, fmt.Errorf("%w: stage %d rejected it: %w", pipeline.ErrInvalidData, i+1, err)
		}
		if err := check(set, o.HasBasis); err != nil {
			return set, fmt.Errorf("after stage %d: %w", i+1, err)
		}
	}
	return set, nil
}

func (in *Intake) runStage(ctx context.Context, stage pipeline.Stage, input pipeline.StageInput) (_ pipeline.ChangeSet, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			in.logger.Error("panic recovered", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return stage(ctx, input)
}

// check leaves the objects' JSON to the source, which has parsed it already.
func check(set pipeline.ChangeSet, hasBasis bool) error {
	switch set.Intent {
	case pipeline.Full:
	case pipeline.Partial, pipeline.None:
		if !hasBasis {
			return fmt.Errorf("%w: a change set of intent %q came with no selector sent and no full one before it",
				pipeline.ErrInvalidData, set.Intent)
		}
	default:
		return fmt.Errorf("%w: a change set has no valid intent", pipeline.ErrInvalidData)
	}
	for i := range set.Changes {
		if c := &set.Changes[i]; c.Kind == "" || !c.Deleted && len(c.Object) == 0 {
			return fmt.Errorf("%w: change %d lacks a kind or an object", pipeline.ErrInvalidData, i+1)
		}
	}
	return nil
}
