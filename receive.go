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
	l.noteEnvironment(r)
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
		// A source with a new key has sent no selector.
		err := l.apply(ctx, intake.Offer{Set: *r.Data, Source: attempt.Name, HasBasis: l.sources.HasBasis && !l.isNewKey(r), Dating: dating})
		switch {
		case err != nil && ctx.Err() != nil:
			return
		case errors.Is(err, pipeline.ErrInvalidData):
			rest.Rejected = l.clean(err)
		case err != nil:
			rest.PassedOver = err
		default:
			l.delivered(r, delivery)
			if rest.Err != nil || rest.TTL > 0 || attempt.Role == plan.Initializer {
				l.publish() // watchers see the data, and its source, before the move that follows
			}
		}
	}
	l.sources.Received(arrived, rest)
}

// isLive reports whether a source speaks for the server when it states no age. An
// initializer does if its data has a selector, or if no other source will follow it.
func (l *loop) isLive(role plan.Role, resumable bool) bool {
	if role == plan.Initializer {
		return resumable || len(l.cfg.Synchronizers)+len(l.cfg.FDv1) == 0
	}
	return role != plan.Backup
}

func (l *loop) delivered(r pipeline.Result, d plan.Delivery) {
	l.sources.HasBasis = true
	l.sources.Applied(l.data.TakenAt, d)
	switch {
	case l.sources.Attempt.Role != plan.Backup:
		l.noteKey(r)
	case !l.data.ConfirmedAt.IsZero() && !l.isNewKey(r): // so that a restart does not go back to the older cache
		l.cache.Offer(l.confirmed())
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

	var e history.Event
	if before.Len() == 0 && after.Len() > history.MaxListed { // a diff would only slow the start
		l.backlog.Add(set.Changes)
		e = history.NewEvent(history.Changes, l.data.TakenAt, offer.Source, nil)
		e.Count = after.Len()
	} else {
		changes := after.Diff(before)
		l.backlog.Add(changes)
		if before.Len() > 0 && l.overrides.Data.Len() > 0 {
			l.noteHidden(offer.Source, changes)
		}
		e = history.NewEvent(history.Changes, l.data.TakenAt, offer.Source, changes)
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
		e := history.NewEvent(history.Hidden, l.data.TakenAt, source, hidden)
		l.record(e, slog.LevelWarn, "the server changed an item that is overridden", slog.Any("keys", e.Names()))
	}
}

func (l *loop) record(e history.Event, level slog.Level, message string, attrs ...slog.Attr) {
	l.history.Add(e)
	l.log.Event(e.Kind, level, message, append([]slog.Attr{slog.String("source", e.Source)}, attrs...)...)
}

// isNewKey reports whether r was fetched with another key than the data held.
func (l *loop) isNewKey(r pipeline.Result) bool {
	return r.KeyID != "" && l.status.KeyID != "" && r.KeyID != l.status.KeyID
}

func (l *loop) noteEnvironment(r pipeline.Result) {
	known := l.status.EnvironmentID
	if r.EnvironmentID == "" || r.EnvironmentID == known {
		return
	}
	l.status.EnvironmentID = l.mask(r.EnvironmentID)
	if l.isNewKey(r) && known != "" {
		l.log.Line(slog.LevelWarn, "the new SDK key is another environment's", slog.String("from", known), slog.String("to", l.status.EnvironmentID))
	}
}

// noteKey records which key has delivered, and whether a newer one is refused.
func (l *loop) noteKey(r pipeline.Result) {
	if r.KeyID == "" {
		return
	}
	source, refusal := l.sources.Attempt.Name, l.clean(r.KeyRefused)
	if refusal != nil && l.status.KeyError == nil {
		e := history.NewEvent(history.KeyFailed, l.data.TakenAt, source, nil)
		e.Err = refusal
		l.record(e, slog.LevelWarn, "the new SDK key is refused; going on with the one before", slog.Any("error", refusal))
	}
	if l.isNewKey(r) {
		l.record(history.NewEvent(history.Key, l.data.TakenAt, source, nil), slog.LevelInfo, "a new SDK key has delivered")
		l.moveCacheScope(l.status.KeyID, r.KeyID)
	}
	l.status.KeyID, l.status.KeyError = r.KeyID, refusal
}

// moveCacheScope gives the cache to the key that has delivered, if it belonged to the one before.
func (l *loop) moveCacheScope(fromID, toID string) {
	from, knowsFrom := l.keyWithID(fromID)
	to, knowsTo := l.keyWithID(toID)
	if scopeFor := l.cfg.CacheScopeFor; scopeFor != nil && knowsFrom && knowsTo && l.cacheScope == scopeFor(from) {
		l.cacheScope = scopeFor(to)
	}
}
