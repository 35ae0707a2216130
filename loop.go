package flagpipe

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/internal/history"
	"github.com/flagpipe/flagpipe/internal/intake"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/internal/supervisor"
	"github.com/flagpipe/flagpipe/internal/watch"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const maxErrorText = 2000 // bytes

// The loop is the one writer. The plan makes the decisions; the loop carries them out,
// and tells the plan what happened. Only run's goroutine changes it.
type loop struct {
	cfg      Config
	random   *rand.Rand
	group    *errgroup.Group // the loop and the attempts
	commands chan command
	secrets  redact.Secrets

	sources, overrideSource *supervisor.Supervisor
	data, overrides         *intake.Intake
	view                    *store.Snapshot // the data, with the overrides laid over it

	// status has the fields that come from neither the plan nor the data.
	status     Status
	backlog    watch.Backlog
	hub        *watch.Hub[published]
	history    history.History
	log        history.Log
	cache      *cache.Writer
	cacheScope string
	key        string // the SDK key that fetched the data, if there is a keyring
}

// published is the status and the data that were true together. It never changes.
type published struct {
	status           Status
	data             *store.Snapshot
	historyMark      int
	vouched, refused int // what answers a call of Refresh
}

func newLoop(cfg Config) *loop {
	l := &loop{
		cfg:        cfg,
		random:     rand.New(rand.NewPCG(cmp.Or(cfg.JitterSeed, rand.Uint64()), 0)),
		commands:   make(chan command),
		data:       intake.New(cfg.Stages, cfg.Logger),
		cacheScope: cfg.Cache.scope(),
		overrides:  intake.New(nil, cfg.Logger),
		log:        history.Log{Logger: cfg.Logger},
	}
	l.view = l.data.Data
	l.key, _ = cfg.Keyring.Working()
	l.sources = l.supervise(cfg, func() pipeline.Request {
		return pipeline.Request{Selector: l.data.Data.Selector(), ConfirmedAt: l.data.ConfirmedAt, StartTimeout: cfg.StartTimeout}
	})
	l.overrideSource = l.supervise(cfg.forOverrides(), func() pipeline.Request {
		return pipeline.Request{Selector: l.overrides.Data.Selector(), StartTimeout: cfg.StartTimeout, Overrides: true}
	})
	l.hub = watch.NewHub(l.current())
	return l
}

func (l *loop) supervise(cfg Config, request func() pipeline.Request) *supervisor.Supervisor {
	return supervisor.New(supervisor.Config{
		Plan: plan.New(cfg.plan(), l.random, time.Now()), Sources: cfg.sources(), Logger: cfg.Logger, Request: request, Clean: l.clean,
	})
}

// begin starts the cache's reader and its writer. Neither is in the errgroup, since a
// file system can hang for good.
func (l *loop) begin(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	now, settings := time.Now(), l.cfg.Cache
	l.beginOverrides(now)
	l.sources.Begin(now, settings.Path != "")
	if settings.Path == "" {
		return
	}
	// A later run without the stages must not resume from rewritten data.
	l.cache = cache.NewWriter(l.cfg.disk, settings.Path, l.cfg.Logger.With("path", settings.Path), len(l.cfg.Stages) == 0)
	go l.cache.Run()
	file := cache.File{Path: settings.Path, Scope: l.cacheScope}
	go func() {
		set, confirmedAt, err := l.cfg.disk.Read(file, settings.MaxAge)
		select {
		case l.commands <- func() { l.receiveCache(ctx, set, confirmedAt, err) }:
		case <-ctx.Done():
		}
	}()
}

// receiveCache takes the outcome of reading the cache, however late it comes.
func (l *loop) receiveCache(ctx context.Context, set pipeline.ChangeSet, confirmedAt time.Time, err error) {
	log := l.cfg.Logger.With("path", l.cfg.Cache.Path)
	if l.data.Loaded {
		log.Debug("cache read after other data came")
		return
	}
	if err == nil {
		dating := intake.DatingOf(pipeline.Result{ConfirmedAt: confirmedAt, ServerDigest: freshness.DigestIn(set.Selector.State)}, time.Now(), false)
		if len(l.cfg.Stages) > 0 {
			set.Selector = pipeline.Selector{} // the stages may have changed since it was written
		}
		err = l.apply(ctx, intake.Offer{Set: set, Source: "cache", Dating: dating})
	}
	switch {
	case err != nil && ctx.Err() != nil:
	case errors.Is(err, cache.ErrMissing):
		log.Debug("no cache yet")
		l.sources.CacheDone(time.Now())
	case err != nil:
		log.Warn("cache skipped", "error", err)
		l.sources.CacheDone(time.Now())
	default:
		l.cache.Holds(l.confirmed())
		log.Info("cache loaded", "items", l.data.Data.Len(), "confirmed_at", confirmedAt)
		l.sources.CacheLoaded(time.Now())
	}
}

func (l *loop) confirmed() cache.Confirmed {
	return cache.Confirmed{Data: l.data.Data, At: l.data.ConfirmedAt, Scope: l.cacheScope}
}

// publish makes the plan's transitions, its status and the data known.
func (l *loop) publish() {
	for _, t := range l.sources.Transitions() {
		l.log.Transition(t)
		l.history.AddTransition(t)
	}
	l.noteOverridesStatus()
	now := &watch.State[published]{Value: l.current(), Backlog: l.backlog}
	l.hub.Publish(now, now.Value.importanceAfter(l.hub.Latest()))
	if now.Value.status.State == Valid && !l.data.ConfirmedAt.IsZero() {
		l.cache.Offer(l.confirmed())
	}
}

func (l *loop) current() published {
	p, s := l.sources.Status(), l.status
	s.State, s.Since, s.Ready, s.Source, s.LastError = p.State, p.Since, p.Ready, p.Source, p.LastError
	s.Fallback, s.RecoversAt = !p.RecoversAt.IsZero(), p.RecoversAt
	s.Sources, s.Counts = p.Sources, p.Counts
	s.ConfirmedAt, s.ServerDigest = l.data.ConfirmedAt, l.data.ServerDigest
	return published{status: s, data: l.view, historyMark: l.history.Mark(), vouched: p.Vouched, refused: p.Refused}
}

// mask hides every SDK key that the loop knows. Any goroutine may call it.
func (l *loop) mask(text string) string {
	for _, key := range l.cfg.SDKKeys() {
		l.secrets.Add(key)
	}
	return l.secrets.Mask(text)
}

// clean makes an error, which may quote a server or a request, fit for logs and the status.
func (l *loop) clean(err error) error {
	if err == nil {
		return nil
	}
	if text := redact.Cut(l.mask(err.Error()), maxErrorText); text != err.Error() {
		return redact.Reword(err, text)
	}
	return err
}
