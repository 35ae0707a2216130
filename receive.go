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
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

var errClosedChannel = errors.New("the source closed the loop's channel")

// receive takes a result down its one way: the checks, the stages, the store, the plan,
// and out to the readers.
func (l *loop) receive(ctx context.Context, r pipeline.Result, open bool) {
	if ctx.Err() != nil {
		return
	}
	arrived, attempt := time.Now(), l.sources.Attempt
	l.sources.TakeReports()
	rest := plan.Result{HadData: r.Data != nil, Err: l.clean(r.Err), TTL: ttlOf(r.Fallback, l.random)}
	if !open {
		rest.Rejected = errClosedChannel
	}
	if r.Data != nil {
		set := *r.Data
		var doubt error
		set.Provenance, doubt = l.provenanceOf(r, arrived)
		err := l.apply(ctx, intake.Offer{
			Set: set, Sender: senderOf(attempt.Role), Live: attempt.Role != monitor.Backup && r.Data.Provenance.Trust != pipeline.Unconfirmed,
			Origin: store.Origin{Source: attempt.Name, Since: arrived},
		})
		switch {
		case err != nil && ctx.Err() != nil:
			return
		case errors.Is(err, pipeline.ErrBehind) && !errors.Is(err, pipeline.ErrInvalidData):
			rest.PassedOver = explained(err, doubt)
		case err != nil:
			rest.Rejected = l.clean(err)
		default:
			l.sources.Applied(arrived, plan.Delivery{Intent: set.Intent, Resumable: isResumable(&set), CutOff: l.clean(cmp.Or(r.CutOff, doubt))})
			if r.OnApplied != nil {
				r.OnApplied()
				l.noteKey(arrived, r.KeyRefused)
			}
			if rest.Err != nil || rest.TTL > 0 || attempt.Role == monitor.Initializer {
				l.publish() // watchers see the data, and its source, before the move that follows
			}
		}
	}
	l.sources.Received(arrived, rest)
}

func senderOf(role monitor.Role) intake.Sender {
	if role == monitor.Initializer || role == monitor.Backup {
		return intake.OneOff
	}
	return intake.Synchronizer
}

// apply puts a change set in the store, under the overrides, and in the history.
func (l *loop) apply(ctx context.Context, offer intake.Offer) error {
	hadItems := l.data.Data.Len() > 0
	changes, err := l.take(ctx, l.data, offer)
	l.layOverrides(offer.Origin)
	if err != nil {
		return err
	}
	if offer.Set.Intent == pipeline.Full {
		l.backlog.SetFull(offer.Set.Changes)
	}
	if hadItems && l.view.Overrides().Len() > 0 {
		l.noteHidden(offer.Origin, changes)
	}

	var e monitor.Event
	if !hadItems && len(changes) > history.MaxListed {
		e = history.NewEvent(monitor.Changed, offer.Since, offer.Source, nil)
		e.Count = l.data.Data.Len()
	} else {
		e = history.NewEvent(monitor.Changed, offer.Since, offer.Source, changes)
	}
	e.Intent = offer.Set.Intent
	if e.Count > 0 {
		l.history.Add(e)
	}
	return nil
}

// take gives an offer to the intake of the data or of the overrides, and returns what has changed.
func (l *loop) take(ctx context.Context, in *intake.Intake, offer intake.Offer) ([]pipeline.Change, error) {
	known := in.Faults
	changes, err := in.Take(ctx, offer)
	if err != nil {
		return nil, err
	}
	l.backlog.Add(changes)
	for _, fault := range in.Faults {
		if !known.Has(fault.Item) {
			l.log.Line(slog.LevelError, "item not served: SDKs cannot parse it, so its last good version stays", slog.String("kind", string(fault.Kind)),
				slog.String("key", redact.Cut(fault.Key, 256)), slog.String("error", redact.Cut(fault.Err.Error(), 256)))
		}
	}
	return changes, nil
}

// noteHidden tells the operator of changes that an override keeps from being served.
func (l *loop) noteHidden(origin store.Origin, changes []pipeline.Change) {
	hidden := slices.DeleteFunc(slices.Clone(changes), func(c pipeline.Change) bool {
		_, overridden := l.view.Overrides().Get(c.Kind, c.Key)
		return !overridden
	})
	if len(hidden) > 0 {
		e := history.NewEvent(monitor.HiddenChange, origin.Since, origin.Source, hidden)
		l.record(e, slog.LevelWarn, "the server changed an item that is overridden", slog.Any("keys", history.Names(e)))
	}
}

func (l *loop) record(e monitor.Event, level slog.Level, message string, attrs ...slog.Attr) {
	l.history.Add(e)
	l.log.Event(e.Kind, level, message, append([]slog.Attr{slog.String("source", e.Source)}, attrs...)...)
}

// noteKey records which key has delivered, and whether a newer one is refused.
func (l *loop) noteKey(now time.Time, refusal error) {
	key, _ := l.cfg.Keyring.Working()
	e := history.NewEvent(monitor.KeyRefused, now, l.sources.Attempt.Name, nil)
	if refusal != nil && l.status.KeyError == nil {
		e.Err = l.clean(refusal)
		l.record(e, slog.LevelWarn, "the new SDK key is refused; going on with the one before", slog.Any("error", e.Err))
	}
	if key != l.key {
		e.Kind, e.Err = monitor.KeyChanged, nil
		l.record(e, slog.LevelInfo, "a new SDK key has delivered")
	}
	l.key, l.status.KeyError, l.cacheScope = key, l.clean(refusal), l.cfg.Cache.scope()
}
