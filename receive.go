package flagpipe

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/history"
	"github.com/flagpipe/flagpipe/internal/intake"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

var (
	errClosedChannel  = errors.New("the source closed the loop's channel")
	errNeverConfirmed = errors.New("no server has confirmed its data, or its date is in the future")
)

// receive takes a result down its one way: the checks, the stages, the store, the plan,
// and out to the readers.
func (l *loop) receive(ctx context.Context, r pipeline.Result, open bool) {
	if ctx.Err() != nil {
		return
	}
	arrived, attempt := time.Now(), l.sources.Attempt
	l.sources.TakeReports()
	environment := l.status.EnvironmentID
	if r.EnvironmentID != "" && r.EnvironmentID != environment {
		l.status.EnvironmentID = l.mask(r.EnvironmentID)
	}
	rest := plan.Result{HadData: r.Data != nil, Err: l.clean(r.Err), TTL: ttlOf(r.Fallback, l.random)}
	if !open {
		rest.Rejected = errClosedChannel
	}
	if r.Data != nil {
		delivery := plan.Delivery{Intent: r.Data.Intent, Resumable: r.Data.Intent == pipeline.None || r.Data.Selector.State != "", CutOff: l.clean(r.CutOff)}
		dating := intake.DatingOf(r, arrived, l.isLive(attempt.Role, delivery.Resumable))
		if dating.Trust == intake.IfNotOlder && dating.ConfirmedAt.IsZero() {
			delivery.CutOff = cmp.Or(delivery.CutOff, errNeverConfirmed)
		}
		err := l.apply(ctx, intake.Offer{Set: *r.Data, Source: attempt.Name, HasBasis: l.sources.HasBasis, Dating: dating})
		switch {
		case err != nil && ctx.Err() != nil:
			return
		case errors.Is(err, pipeline.ErrInvalidData):
			rest.Rejected = l.clean(err)
		case err != nil:
			rest.PassedOver = err
		default:
			l.delivered(r, delivery, environment)
			if rest.Err != nil || rest.TTL > 0 || attempt.Role == monitor.Initializer {
				l.publish() // watchers see the data, and its source, before the move that follows
			}
		}
	}
	l.sources.Received(arrived, rest)
}

// isLive reports whether a source speaks for the server when it states no age. An
// initializer does if its data has a selector, or if no other source will follow it.
func (l *loop) isLive(role monitor.Role, resumable bool) bool {
	if role == monitor.Initializer {
		return resumable || len(l.cfg.Synchronizers)+len(l.cfg.FDv1) == 0
	}
	return role != monitor.Backup
}

func (l *loop) delivered(r pipeline.Result, d plan.Delivery, formerEnvironment string) {
	l.sources.HasBasis = true
	l.sources.Applied(l.data.TakenAt, d)
	if r.OnApplied != nil {
		r.OnApplied()
		l.noteKey(formerEnvironment)
	}
	if l.sources.Attempt.Role == monitor.Backup && !l.data.ConfirmedAt.IsZero() {
		l.cache.Offer(l.confirmed()) // so that a restart does not go back to the older cache
	}
}

// apply puts a change set in the store, under the overrides, and in the history.
func (l *loop) apply(ctx context.Context, offer intake.Offer) error {
	before := l.data.Data
	set, err := l.data.Take(ctx, offer)
	after := l.data.Data
	if after == before {
		return err
	}
	l.view = after.WithOverrides(l.overrides.Data)
	if set.Intent == pipeline.Full {
		l.backlog.SetFull(set.Changes)
	}

	var e monitor.Event
	if before.Len() == 0 && after.Len() > history.MaxListed { // a diff would only slow the start
		l.backlog.Add(set.Changes)
		e = history.NewEvent(monitor.Changed, l.data.TakenAt, offer.Source, nil)
		e.Count = after.Len()
	} else {
		changes := after.Diff(before)
		l.backlog.Add(changes)
		if before.Len() > 0 && l.overrides.Data.Len() > 0 {
			l.noteHidden(offer.Source, changes)
		}
		e = history.NewEvent(monitor.Changed, l.data.TakenAt, offer.Source, changes)
	}
	if e.Intent = set.Intent; e.Count > 0 {
		l.history.Add(e)
	}
	return nil
}

// noteHidden tells the operator of changes that an override keeps from being served.
func (l *loop) noteHidden(source string, changes []pipeline.Change) {
	hidden := slices.DeleteFunc(slices.Clone(changes), func(c pipeline.Change) bool {
		_, overridden := l.overrides.Data.Get(c.Kind, c.Key)
		return !overridden
	})
	if len(hidden) > 0 {
		e := history.NewEvent(monitor.HiddenChange, l.data.TakenAt, source, hidden)
		l.record(e, slog.LevelWarn, "the server changed an item that is overridden", slog.Any("keys", history.Names(e)))
	}
}

func (l *loop) record(e monitor.Event, level slog.Level, message string, attrs ...slog.Attr) {
	l.history.Add(e)
	l.log.Event(e.Kind, level, message, append([]slog.Attr{slog.String("source", e.Source)}, attrs...)...)
}

// noteKey shows what the keyring has learnt from a delivery.
func (l *loop) noteKey(formerEnvironment string) {
	key, refusal := l.cfg.Keyring.Working()
	e := history.NewEvent(monitor.KeyRefused, l.data.TakenAt, l.sources.Attempt.Name, nil)
	if refusal != nil && l.status.KeyError == nil {
		e.Err = l.clean(refusal)
		l.record(e, slog.LevelWarn, "the new SDK key is refused; going on with the one before", slog.Any("error", e.Err))
	}
	if key != l.key {
		e.Kind, e.Err = monitor.KeyChanged, nil
		l.record(e, slog.LevelInfo, "a new SDK key has delivered")
		if formerEnvironment != "" && formerEnvironment != l.status.EnvironmentID {
			l.log.Line(slog.LevelWarn, "the new SDK key is another environment's", slog.String("from", formerEnvironment), slog.String("to", l.status.EnvironmentID))
		}
	}
	l.key, l.status.KeyError, l.cacheScope = key, l.clean(refusal), l.cfg.Cache.scope()
}
