package flagpipe

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/flagpipe/flagpipe/internal/history"
	"github.com/flagpipe/flagpipe/internal/intake"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// The overrides' source has a supervisor and a plan of its own, in which it is the only
// synchronizer. So it is restarted like any source, and cannot affect the pipeline's
// state, its readiness or the data's age.

// OverrideStatus describes [Config.Overrides].
type OverrideStatus struct {
	// Items are those in force, sorted by kind and key.
	Items []pipeline.ItemID
	// Loaded means that the source has delivered, if only an empty set.
	Loaded bool
	// LastError is the source's latest error since it last delivered. The last good
	// set stays in force.
	LastError error
}

func (c Config) forOverrides() Config {
	c.Initializers, c.Synchronizers, c.FDv1, c.Backups = nil, nil, nil, nil
	if c.Overrides != nil {
		c.Synchronizers = []pipeline.Source{c.Overrides}
	}
	return c
}

func (l *loop) beginOverrides(now time.Time) {
	if l.cfg.Overrides != nil {
		l.overrideSource.Begin(now, false)
		l.overrideSource.CopyLoaded() // having no override is data too, so a refusal is never fatal
	}
}

// advanceOverrides returns when it next has work.
func (l *loop) advanceOverrides(ctx context.Context) (wakeAt time.Time) {
	if l.cfg.Overrides == nil {
		return time.Time{}
	}
	return l.overrideSource.Advance(ctx, l.group).WakeAt
}

// receiveOverrides ignores a directive and an age, which mean nothing for overrides.
func (l *loop) receiveOverrides(ctx context.Context, r pipeline.Result, open bool) {
	s := l.overrideSource
	s.TakeReports()
	rest := plan.Result{HadData: r.Data != nil, Err: l.clean(cmp.Or(r.Err, r.CutOff))}
	if !open {
		rest.Rejected = errClosedChannel
	}
	if r.Data != nil {
		rest.Rejected = l.applyOverrides(ctx, *r.Data)
	}
	if ctx.Err() == nil {
		s.Received(time.Now(), rest)
	}
}

func (l *loop) applyOverrides(ctx context.Context, set pipeline.ChangeSet) error {
	s, now := l.overrideSource, time.Now()
	set.Provenance = pipeline.Provenance{Trust: pipeline.Firsthand} // the operator's word is always believed
	changes, err := l.take(ctx, l.overrides, intake.Offer{Set: set, Origin: store.Origin{Source: s.Attempt.Name, Since: now}})
	if err != nil {
		return err
	}
	s.Applied(now, plan.Delivery{Intent: set.Intent})

	items, status := l.overrides.Data, &l.status.Overrides
	mended := status.LastError != nil
	status.Loaded, status.LastError = true, nil
	if len(changes) == 0 && !mended {
		return nil
	}
	inForce := items.Diff(nil)
	status.Items = nil
	for _, item := range inForce {
		status.Items = append(status.Items, item.ID())
	}
	if e := history.NewEvent(monitor.OverridesChanged, now, s.Attempt.Name, changes); items.Len() == 0 {
		l.record(e, slog.LevelInfo, "no override is in force")
	} else {
		names := history.Names(history.NewEvent(e.Kind, e.Time, e.Source, inForce))
		l.record(e, slog.LevelWarn, "overrides in force", slog.Int("items", items.Len()), slog.Any("keys", names))
	}
	return nil
}

// noteOverridesStatus reports each new error of the overrides' source once. The rest of
// its plan's transitions are of no interest.
func (l *loop) noteOverridesStatus() {
	for _, t := range l.overrideSource.Transitions() {
		status, latest := &l.status.Overrides, l.overrideSource.Status().Sources[0].LastError
		if t.Kind != monitor.Failed || sameError(latest, status.LastError) {
			continue
		}
		status.LastError = latest
		message := "overrides not read; the last good set stays"
		if !status.Loaded {
			message = "overrides not read; none is in force"
		}
		e := history.NewEvent(monitor.OverridesChanged, t.At, t.Source, nil)
		e.Err = t.Err
		l.record(e, slog.LevelWarn, message, slog.Any("error", t.Err))
	}
}
