package flagpipe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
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
	now := time.Now()
	l.apply(now, set, l.attempt.Name)
	l.attempt.hasBasis = true
	l.adoptKey(now)
	l.plan.Applied(now, plan.Delivery{Intent: set.Intent, Live: live, Age: r.Age, CutOff: cutOff(r.CutOff)})
	return nil
}

func cutOff(err error) error {
	if err == nil {
		return nil
	}
	return bounded(redact.Reword(errors.Join(err, freshness.ErrCutOff), err.Error()))
}

// apply puts a change set in the store, under the overrides, and in the history.
func (l *loop) apply(now time.Time, set pipeline.ChangeSet, source string) {
	before := l.data()
	after := before.ApplyFrom(set, store.Origin{Source: source, Since: now})
	if after == before {
		return
	}
	l.view = after.WithOverrides(l.view.Overrides())
	if set.Intent == pipeline.Full {
		l.backlog.lastFull = weigh(set.Changes)
	}

	e := Event{Time: now, Kind: EventChanges, Source: source, Intent: set.Intent}
	if before.Len() == 0 && after.Len() > maxListedChanges { // a diff would only slow the start
		e.Count = after.Len()
		l.backlog.add(set.Changes)
	} else {
		changes := after.Diff(before)
		l.backlog.add(changes)
		e.Count, e.Changes = len(changes), summarize(changes)
	}
	if e.Count > 0 {
		l.record(e)
	}
}

// adoptKey notes that the data held is that of the attempt's key. So is the cache,
// unless the user has named its scope.
func (l *loop) adoptKey(now time.Time) {
	key, previous := l.attempt.key, l.key
	if key == "" || key == previous {
		return
	}
	if p := l.cfg.preset; p != nil && p.scopeOf != nil && l.cacheScope == p.scopeOf(previous) {
		l.cacheScope = p.scopeOf(key)
	}
	if l.attempt.newKey {
		l.record(Event{Time: now, Kind: EventKey, Source: l.attempt.Name})
		l.log.event(EventKey, slog.LevelInfo, "a new SDK key has delivered", slog.String("source", l.attempt.Name))
	}
	l.key, l.attempt.newKey = key, false
}

func (l *loop) runStages(ctx context.Context, set pipeline.ChangeSet, source string, hasBasis bool) (pipeline.ChangeSet, error) {
	for i, stage := range l.cfg.Stages {
		var err error
		if set, err = l.runStage(ctx, stage, pipeline.StageInput{Set: set, Source: source, Held: l.data()}); err != nil {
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
