package flagpipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/flagpipe/flagpipe/internal/link"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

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

// An overrideFeed runs the overrides' source beside the loop, and tells the loop
// each new set and each error. The plan never hears of it, so it cannot affect
// the state, readiness or the data's age.
type overrideFeed struct {
	loop   *loop // only for its config, its group and its commands
	source pipeline.Source
	name   string
	items  *store.Snapshot
}

func (l *loop) followOverrides(ctx context.Context) {
	if source := l.cfg.Overrides; source != nil {
		feed := &overrideFeed{loop: l, source: source, name: source.Name(), items: &store.Snapshot{}}
		l.group.Go(func() error {
			feed.run(ctx)
			return nil
		})
	}
}

func (f *overrideFeed) run(ctx context.Context) {
	cfg := &f.loop.cfg
	for delay, resume := cfg.MinBackoff, true; ; delay = min(2*delay, cfg.MaxBackoff) {
		began := time.Now()
		err := f.attempt(ctx, resume)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			f.report(ctx, err)
		}
		if pipeline.IsTerminal(err) || errors.Is(err, errAbandoned) {
			return
		}
		if time.Since(began) >= time.Minute {
			delay = cfg.MinBackoff
		}
		resume = !errors.Is(err, pipeline.ErrInvalidData) && !errors.Is(err, link.ErrSelectorRefused)
		select {
		case <-time.After(max(delay-rand.N(delay/2+1), pipeline.RetryDelay(err))):
		case <-ctx.Done():
			return
		}
	}
}

func (f *overrideFeed) attempt(ctx context.Context, resume bool) error {
	req := pipeline.Request{Logger: f.loop.cfg.Logger.With("source", f.name)}
	if resume {
		req.Selector = f.items.Selector()
	}
	a := attach(ctx, f.loop.group, f.source, req, &link.Link{})
	defer a.detach()

	var rejected error
	unheard := errors.New("ended without delivering any data") // nil once it has sent data or an error
	silence := time.After(f.loop.cfg.StartTimeout)
	for {
		select {
		case <-silence:
			f.report(ctx, fmt.Errorf("delivered nothing in %v", f.loop.cfg.StartTimeout))
		case r, open := <-a.results:
			if r.Data != nil || r.Err != nil {
				silence, unheard = nil, nil
			}
			if rejected = f.take(ctx, &a, r, open); rejected != nil {
				a.detach()
			}
		case err := <-a.returned:
			if errors.Is(err, errAbandoned) {
				return err
			}
			return cmp.Or(rejected, err, unheard)
		}
	}
}

// take ignores a directive, which means nothing for overrides.
func (f *overrideFeed) take(ctx context.Context, a *attempt, r pipeline.Result, open bool) (rejected error) {
	if !open {
		return errClosedChannel
	}
	err := cmp.Or(r.Err, r.CutOff)
	if r.Data != nil {
		if err := check(*r.Data, a.hasBasis); err != nil {
			return err
		}
		a.hasBasis = true
		items := f.items.ApplyFrom(*r.Data, store.Origin{Source: f.name, Since: time.Now()})
		f.items = items
		f.loop.tell(ctx, func() { f.loop.setOverrides(f.name, items) })
	}
	if err != nil {
		f.report(ctx, err)
	}
	return nil
}

func (f *overrideFeed) report(ctx context.Context, err error) {
	f.loop.tell(ctx, func() { f.loop.overridesFailed(f.name, bounded(err)) })
}

func (l *loop) setOverrides(source string, items *store.Snapshot) {
	before := l.view.Overrides()
	mended := l.overrides.LastError != nil
	l.overrides.Loaded, l.overrides.LastError = true, nil
	if items != before {
		l.view = l.view.WithOverrides(items)
	}
	changes := items.Diff(before)
	if len(changes) == 0 && !mended {
		return
	}

	l.backlog.add(changes)
	l.overrides.Items = nil
	for _, item := range items.Diff(nil) {
		l.overrides.Items = append(l.overrides.Items, item.ID())
	}
	l.record(Event{Time: time.Now(), Kind: EventOverrides, Source: source, Changes: summarize(changes), Count: len(changes)})
	if items.Len() == 0 {
		l.log.event(EventOverrides, slog.LevelInfo, "no override is in force", slog.String("source", source))
		return
	}
	var keys []string
	for _, item := range summarize(items.Diff(nil)) {
		keys = append(keys, string(item.Kind)+"/"+item.Key)
	}
	l.log.event(EventOverrides, slog.LevelWarn, "overrides in force",
		slog.String("source", source), slog.Int("items", items.Len()), slog.Any("keys", keys))
}

func (l *loop) overridesFailed(source string, err error) {
	named := fmt.Errorf("%s: %w", source, err)
	if !sameError(named, l.overrides.LastError) {
		l.record(Event{Time: time.Now(), Kind: EventOverrides, Source: source, Err: err})
		message := "overrides not read; the last good set stays"
		if !l.overrides.Loaded {
			message = "overrides not read; none is in force"
		}
		l.log.event(EventOverrides, slog.LevelWarn, message, slog.String("source", source), slog.Any("error", err))
	}
	l.overrides.LastError = named
}
