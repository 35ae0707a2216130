package flagpipe

import (
	"cmp"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/cache"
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
	parser   atomic.Pointer[intake.Parser]

	expectsOffers atomic.Bool

	sources   *supervisor.Supervisor
	data      *intake.Intake
	overrides ownOverrides
	view      *store.Snapshot // the data, with the overrides laid over it
	files     fileRule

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
	faults           [2]intake.Faults // of the data, and of the overrides
	historyMark      int
	vouched, refused int // what answers a call of Refresh
}

func newLoop(cfg Config) *loop {
	l := &loop{
		cfg:        cfg,
		random:     rand.New(rand.NewPCG(cmp.Or(cfg.JitterSeed, rand.Uint64()), 0)),
		commands:   make(chan command),
		cacheScope: cfg.Cache.scope(),
		log:        history.Log{Logger: cfg.Logger},
	}
	l.parser.Store(new(intake.Parser))
	parser := func() intake.Parser { return *l.parser.Load() }
	l.data, l.overrides.given = intake.New(cfg.Stages, parser, cfg.Logger), intake.New(nil, parser, cfg.Logger)
	l.view, l.status.Overrides.Missing = l.data.Data, cfg.Overrides != nil
	l.key, _ = cfg.Keyring.Working()
	l.sources = l.supervise(cfg, func(start plan.Start) pipeline.Request {
		held := l.data.Data.Provenance()
		return pipeline.Request{
			Selector:    l.data.Begin(senderOf(start.Role), start.Resume),
			OneOff:      senderOf(start.Role) == intake.OneOff,
			Alone:       senderOf(start.Role) == intake.Synchronizer && len(cfg.Synchronizers) == 1 && len(cfg.Initializers)+len(cfg.FDv1) == 0,
			ConfirmedAt: held.ConfirmedAt, EnvironmentID: held.Environment, StartTimeout: cfg.StartTimeout,
		}
	})
	l.overrides.source = l.supervise(cfg.forOverrides(), func(start plan.Start) pipeline.Request {
		return pipeline.Request{
			Selector: l.overrides.given.Begin(intake.Synchronizer, start.Resume), StartTimeout: cfg.StartTimeout,
			Overrides: true, OverridesHeld: l.overrides.given.Data.Len() > 0,
		}
	})
	l.hub = watch.NewHub(l.current())
	return l
}

func (l *loop) supervise(cfg Config, request func(plan.Start) pipeline.Request) *supervisor.Supervisor {
	return supervisor.New(supervisor.Config{
		Plan: plan.New(cfg.plan(), l.random, time.Now()), Sources: cfg.sources(), Logger: cfg.Logger, Request: request, Clean: l.clean,
	})
}

// publish makes the plan's transitions, its status and the data known.
func (l *loop) publish() {
	for _, t := range l.sources.Transitions() {
		l.log.Transition(t)
		if !l.overrides.holdBack(t) {
			l.history.AddTransition(t)
		}
	}
	now := &watch.State[published]{Value: l.current(), Backlog: l.backlog}
	l.hub.Publish(now, now.Value.importanceAfter(l.hub.Latest()))
	if !now.Value.status.ConfirmedAt.IsZero() {
		l.cache.Offer(l.forCache())
	}
}

func (l *loop) current() published {
	p, s := l.sources.Status(), l.status
	s.State, s.Since, s.Ready, s.Source, s.LastError = p.State, p.Since, p.Ready, p.Source, p.LastError
	s.Fallback, s.RecoversAt = !p.RecoversAt.IsZero(), p.RecoversAt
	s.Sources, s.Counts = p.Sources, p.Counts
	s.ConfirmedAt, s.EnvironmentID = l.view.Provenance().ConfirmedAt, l.view.Provenance().Environment
	s.CacheError = cmp.Or(l.cache.Failure(), l.overrides.kept.Failure())
	vouched := p.Vouched
	if !l.overrides.waitEnd.IsZero() { // the view is still empty, so that no flag is served without its override
		s.Ready, vouched = false, 0
		if s.State == Valid {
			s.State = Initializing
		}
	}
	return published{status: s, data: l.view, faults: [...]intake.Faults{l.data.Faults, l.overrides.given.Faults}, historyMark: l.history.Mark(), vouched: vouched, refused: p.Refused}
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
