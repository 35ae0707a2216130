package flagpipe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/history"
	"github.com/flagpipe/flagpipe/internal/intake"
	"github.com/flagpipe/flagpipe/internal/overlay"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/internal/supervisor"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// maxOverridesWait is how long a start serves nothing, if the overrides' source says nothing.
const maxOverridesWait = 2 * time.Second

// OverrideStatus describes the overrides: those of [Config.Overrides], and a relay's.
type OverrideStatus struct {
	// Items are those in force, sorted by kind and key.
	Items []pipeline.ItemID
	// Waiting are those that are not yet in force, because there is no data to serve them with.
	Waiting []pipeline.ItemID
	// Loaded means that the source has delivered, if only an empty set.
	Loaded bool
	// Missing means that the source has not delivered, and no set was kept from an earlier run.
	// A kill switch may then be missing, so readiness probes fail and a relay serves nothing.
	Missing bool
	// Incomplete means that no set was kept, and that every set since the start has had an entry
	// refused, or has come beside an error. Other pods may hold an override that this one lacks,
	// so readiness probes fail. The other entries apply.
	Incomplete bool
	// ChangedAt is when they were loaded, or last changed.
	ChangedAt time.Time
	// LastError is the source's latest error since it last delivered, or else names the
	// overrides that are refused for their type. Their last good versions stay in force.
	LastError error
}

// ownOverrides is the state of [Config.Overrides]. Its source has a supervisor and a plan
// of its own, in which it is the only synchronizer. So it is restarted like any source, and
// cannot affect the pipeline's state or the data's age.
type ownOverrides struct {
	source  *supervisor.Supervisor
	given   *intake.Intake
	overlay overlay.Overlay
	kept    *cache.Writer // keeps the accepted set beside the cache

	waitEnd time.Time        // nothing is served before this; zero once the wait is over
	ready   *plan.Transition // the data became Ready during the wait
	failure error            // the source's, since it last delivered
	partial bool             // its last set came beside an error
	hadGood bool             // a set was kept, or has been accepted whole
}

// holdBack keeps t until the wait is over, if it would say Ready before the status does.
func (o *ownOverrides) holdBack(t plan.Transition) (held bool) {
	if o.waitEnd.IsZero() || t.Kind != monitor.BecameReady && t.Kind != monitor.ReadyUnconfirmed {
		return false
	}
	o.ready = &t
	return true
}

func (c Config) forOverrides() Config {
	c.Initializers, c.Synchronizers, c.FDv1, c.Backups = nil, nil, nil, nil
	if c.Overrides != nil {
		c.Synchronizers = []pipeline.Source{c.Overrides}
	}
	return c
}

const keptScope = "overrides"

// keptOverrides belongs to no key, so that a rotation does not lose a kill switch. It
// belongs to the source, since processes that share a cache may have different overrides.
func (c Config) keptOverrides() cache.File {
	path := c.Cache.Path + ".overrides"
	if named, ok := c.Overrides.(fmt.Stringer); ok {
		path += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(named.String())))
	}
	return cache.File{Path: path, Scope: keptScope}
}

// beginOverrides has the source wait for the kept set, as the others wait for the cache.
func (l *loop) beginOverrides(ctx context.Context, now time.Time) {
	if l.cfg.Overrides == nil {
		return
	}
	o, file := &l.overrides, l.cfg.keptOverrides()
	o.waitEnd = now.Add(maxOverridesWait)
	o.source.Begin(now, l.cfg.Cache.Path != "")
	o.source.CopyLoaded() // having no override is data too, so a refusal is never fatal
	if l.cfg.Cache.Path == "" {
		return
	}
	o.kept = l.openCache(ctx, file, 0, func(set pipeline.ChangeSet, err error) {
		if err == nil && !l.status.Overrides.Loaded {
			err = l.takeOverrides(ctx, set, intake.Local, "kept overrides")
			o.overlay.Accepted, o.hadGood = o.given.Data, err == nil
			o.kept.Holds(cache.Copy{Data: o.given.Data, Scope: file.Scope})
			l.layOverrides(store.Origin{Source: "kept overrides", Since: time.Now()})
		}
		if err != nil && !errors.Is(err, cache.ErrMissing) {
			l.cfg.Logger.Warn("kept overrides skipped", "path", file.Path, "error", err)
		}
		o.source.CacheDone(time.Now())
	})
}

// advanceOverrides returns when it next has work.
func (l *loop) advanceOverrides(ctx context.Context) (wakeAt time.Time) {
	o := &l.overrides
	if l.cfg.Overrides == nil {
		return time.Time{}
	}
	wakeAt = o.source.Advance(ctx, l.group).WakeAt
	l.noteOverridesFailure()
	if !o.waitEnd.IsZero() && (l.status.Overrides.Loaded || o.failure != nil || deadline.Due(o.waitEnd, time.Now())) {
		o.waitEnd = time.Time{}
		l.layOverrides(store.Origin{Source: l.cfg.Overrides.Name(), Since: time.Now()})
		if o.ready != nil {
			o.ready.At = time.Now()
			l.history.AddTransition(*o.ready)
		}
	}
	return deadline.Earliest(wakeAt, o.waitEnd)
}

// receiveOverrides ignores a directive and an age, which mean nothing for overrides.
func (l *loop) receiveOverrides(ctx context.Context, r pipeline.Result, open bool) {
	s, now := l.overrides.source, time.Now()
	s.TakeReports()
	rest := plan.Result{HadData: r.Data != nil, Err: l.clean(cmp.Or(r.Err, r.CutOff))}
	if !open {
		rest.Rejected = errClosedChannel
	}
	if r.Data != nil {
		rest.Rejected = l.takeOverrides(ctx, *r.Data, intake.Synchronizer, s.Attempt.Name)
	}
	if r.Data != nil && rest.Rejected == nil {
		s.Applied(now, plan.Delivery{Intent: r.Data.Intent})
		l.status.Overrides.Loaded, l.overrides.failure, l.overrides.partial = true, nil, r.Err != nil
		l.layOverrides(store.Origin{Source: s.Attempt.Name, Since: now})
	}
	if ctx.Err() == nil {
		s.Received(now, rest)
	}
}

func (l *loop) takeOverrides(ctx context.Context, set pipeline.ChangeSet, sender intake.Sender, name string) error {
	now, status := time.Now(), &l.status.Overrides
	set.Provenance = pipeline.Provenance{Trust: pipeline.Firsthand} // the operator's word is always believed
	_, err := l.take(ctx, l.overrides.given, intake.Offer{Set: set, Sender: sender, Live: true, Origin: store.Origin{Source: name, Since: now}})
	if err == nil && status.Missing {
		status.Missing, status.ChangedAt = false, now
	}
	return err
}

// noteOverridesFailure reports each new error of the overrides' source once. The rest of
// its plan's transitions are of no interest.
func (l *loop) noteOverridesFailure() {
	o := &l.overrides
	for _, t := range o.source.Transitions() {
		latest := o.source.Status().Sources[0].LastError
		if t.Kind != monitor.Failed || sameError(latest, o.failure) {
			continue
		}
		o.failure, l.status.Overrides.LastError = latest, latest
		message := "overrides not read; the last good set stays"
		if l.status.Overrides.Missing || o.partial && !o.hadGood {
			message = "overrides not read, and no set is kept; readiness fails until they are mended"
		}
		l.recordOverridesError(store.Origin{Source: t.Source, Since: t.At}, message, t.Err)
	}
}

func (l *loop) recordOverridesError(cause store.Origin, message string, err error) {
	e := history.NewEvent(monitor.OverridesChanged, cause.Since, cause.Source, nil)
	e.Err = err
	l.record(e, slog.LevelWarn, message, slog.Any("error", err))
}

// layOverrides makes the view from the data and the overrides, after either has changed.
func (l *loop) layOverrides(cause store.Origin) {
	o, data, status := &l.overrides, l.data.Data, &l.status.Overrides
	if !o.waitEnd.IsZero() {
		return
	}
	before, own, hasData := l.view, o.given.Data, data.Provenance().Trust != 0
	if hasData && !status.Missing {
		o.overlay.Update(own, data)
		own, o.hadGood = o.overlay.Accepted, o.hadGood || o.overlay.Refusal == nil && !o.partial
		status.Incomplete = !o.hadGood
		if o.hadGood { // keeping an incomplete set would make the pod ready after a restart
			o.kept.Offer(cache.Copy{Data: own, Scope: keptScope})
		}
	}
	l.view = data.WithOverrides(own)

	former := status.LastError
	status.LastError = cmp.Or(o.failure, l.clean(o.overlay.Refusal))
	if o.failure == nil && status.LastError != nil && !sameError(status.LastError, former) {
		message := "override refused; its last good version stays, if it has one that fits"
		if status.Incomplete {
			message = "override refused, and no set is kept; readiness fails until it is mended"
		}
		l.recordOverridesError(cause, message, status.LastError)
	}
	mended, dataCame := former != nil && status.LastError == nil, hasData && len(status.Waiting) > 0
	if changes := l.view.Overrides().Diff(before.Overrides()); len(changes) > 0 || mended || dataCame {
		l.noteOverrides(cause, changes, hasData)
	}
}

func (l *loop) noteOverrides(cause store.Origin, changes []pipeline.Change, hasData bool) {
	status, all := &l.status.Overrides, l.view.Overrides().Diff(nil)
	status.Items, status.Waiting, status.ChangedAt = nil, nil, cause.Since
	list, message := &status.Items, "overrides in force"
	if !hasData {
		list, message = &status.Waiting, "overrides wait for data"
	}
	for _, item := range all {
		*list = append(*list, item.ID())
	}
	if e := history.NewEvent(monitor.OverridesChanged, cause.Since, cause.Source, changes); len(all) == 0 {
		l.record(e, slog.LevelInfo, "no override is in force")
	} else {
		names := history.Names(history.NewEvent(e.Kind, e.Time, e.Source, all))
		l.record(e, slog.LevelWarn, message, slog.Int("items", len(*list)), slog.Any("keys", names))
	}
}
