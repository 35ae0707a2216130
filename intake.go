package flagpipe

import (
	"context"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/pipeline"
)

// accept takes the active source's change set through the stages into the
// store, or returns why it cannot.
func (l *loop) accept(ctx context.Context, r pipeline.Result) error {
	set := *r.Data
	if err := check(set, l.attempt.hasBasis); err != nil {
		return err
	}
	live := set.Intent == pipeline.None || set.Selector.State != ""
	if !live && l.plan.PrefersCache() {
		return nil
	}
	set, err := l.runStages(ctx, set, l.attempt.Name, l.attempt.hasBasis)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	l.data = l.data.Apply(set)
	l.attempt.hasBasis = true
	l.plan.Applied(time.Now(), plan.Delivery{Intent: set.Intent, Live: live, Age: r.Age, CutOff: bounded(r.CutOff)})
	return nil
}

func (l *loop) runStages(ctx context.Context, set pipeline.ChangeSet, source string, hasBasis bool) (pipeline.ChangeSet, error) {
	for i, stage := range l.cfg.Stages {
		var err error
		if set, err = l.runStage(ctx, stage, pipeline.StageInput{Set: set, Source: source, Held: l.data}); err != nil {
			return set, fmt.Errorf("%w: stage %d rejected it: %w", pipeline.ErrInvalidData, i+1, err)
		}
		if err := check(set, hasBasis); err != nil {
			return set, fmt.Errorf("after stage %d: %w", i+1, err)
		}
	}
	return set, nil
}

func (l *loop) runStage(ctx context.Context, stage pipeline.Stage, in pipeline.StageInput) (_ pipeline.ChangeSet, err error) {
	defer catchPanic(l.cfg.Logger, &err)
	return stage(ctx, in)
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
