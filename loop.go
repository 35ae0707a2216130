package flagpipe

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/internal/link"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// The loop is the one writer. The plan makes the decisions; the loop carries
// them out, and tells the plan what happened. Only run's goroutine touches it.
type loop struct {
	cfg      Config
	sources  []pipeline.Source // numbered as the plan numbers them
	seed     *rand.PCG         // random's source
	random   *rand.Rand
	plan     *plan.Plan
	group    *errgroup.Group // the loop, the attempt, and the overrides' source
	storeErr error
	commands chan command

	attempt attempt // zero when no source's Run is under way
	secrets redact.Secrets

	view          *store.Snapshot // the data, with the overrides laid over it
	overrides     OverrideStatus
	environmentID string
	key           string // that the data was fetched with, if keys can change
	cacheScope    string

	publisher   *publisher
	transitions int // how many the history has taken
	backlog     backlog
	statuses    sourceStatuses
	log         transitionLog
	cache       *cache.Writer
}

func newLoop(cfg Config) *loop {
	seed := rand.NewPCG(rand.Uint64(), rand.Uint64())
	l := &loop{
		cfg:        cfg,
		sources:    slices.Concat(cfg.Initializers, cfg.Synchronizers, cfg.FDv1, cfg.standby()),
		random:     rand.New(seed),
		seed:       seed,
		commands:   make(chan command),
		view:       &store.Snapshot{},
		cacheScope: cfg.Cache.Scope,
		log:        transitionLog{logger: cfg.Logger},
	}
	if cfg.preset != nil {
		l.key = cfg.preset.firstKey
	}
	l.plan = plan.New(cfg.plan(), l.random, time.Now())
	l.publisher = newPublisher(l.current())
	return l
}

// data is what the sources delivered.
func (l *loop) data() *store.Snapshot { return l.view.WithoutOverrides() }

func (l *loop) begin(ctx context.Context) {
	if l.cfg.JitterSeed != 0 {
		l.seed.Seed(l.cfg.JitterSeed, 0)
	}
	if ctx.Err() == nil {
		l.followOverrides(ctx)
		l.plan.Begin(time.Now(), l.openCache(ctx))
	}
}

// obey makes the running source the one that the plan wants.
func (l *loop) obey(ctx context.Context, orders plan.Orders) {
	if orders.Detach {
		l.attempt.detach()
	}
	if start := orders.Start; start != nil {
		req := pipeline.Request{Logger: l.cfg.Logger.With("source", start.Name)}
		if start.Resume {
			req.Selector = l.data().Selector()
		}
		l.attempt = attach(ctx, l.group, l.sources[start.Source], req, &link.Link{
			InLoop: true, StartTimeout: l.cfg.StartTimeout, Secrets: &l.secrets, HeldKey: l.key, SingleRequest: start.ForRefresh,
		})
		l.attempt.Start = *start
	}
}

// takeReport passes on what the attempt has said through its link. Nothing in it
// makes a deadline sooner, so it need not wake the loop.
func (l *loop) takeReport() {
	if l.attempt.link == nil {
		return
	}
	report := l.attempt.link.Take()
	l.plan.Polls(report.Interval)
	l.attempt.key = report.Key
	if report.KeyChanged {
		l.attempt.newKey, l.attempt.hasBasis = true, false // the source sent no selector
	}
	if !report.LastProgress.IsZero() {
		l.plan.Progressed(report.FirstProgress, report.LastProgress)
	}
}

// receive applies a result's data, then hands the rest of it to the plan.
func (l *loop) receive(ctx context.Context, r pipeline.Result, open bool) {
	arrived := time.Now()
	l.takeReport()
	var rejected error
	switch {
	case ctx.Err() != nil:
		return
	case !open:
		rejected = errClosedChannel
	case r.EnvironmentID != "":
		l.noteEnvironment(r.EnvironmentID)
	}
	if r.Data != nil {
		rejected = bounded(l.accept(ctx, r))
		if ctx.Err() != nil {
			return
		}
		if r.Err != nil || r.Fallback != nil || l.attempt.Role == plan.Initializer {
			l.publish() // watchers see the data, and its source, before the transition that follows
		}
	}
	l.plan.Received(arrived, plan.Result{HadData: r.Data != nil, Rejected: rejected, Err: bounded(r.Err), TTL: ttlOf(r.Fallback, l.random)})
}

func (l *loop) noteEnvironment(id string) {
	if l.attempt.newKey && l.environmentID != "" && id != l.environmentID {
		l.log.limit.Log(l.cfg.Logger, slog.LevelWarn, "the new SDK key is another environment's", slog.String("from", l.environmentID), slog.String("to", id))
	}
	l.environmentID = id
}

// ended handles the return of the attempt.
func (l *loop) ended(ctx context.Context, err error) {
	l.takeReport()
	l.attempt.detach()
	l.attempt = attempt{}
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, errAbandoned):
		l.plan.Abandoned(time.Now(), err)
	default:
		l.plan.Ended(time.Now(), bounded(err))
	}
}

// publish makes the plan's transitions, its status and the data known.
func (l *loop) publish() {
	for _, t := range l.plan.Transitions() {
		l.log.write(t)
		if e, kept := eventOf(t); kept {
			l.record(e)
		}
	}
	now := l.current()
	l.publisher.publish(now)
	if now.status.State == Valid {
		l.cache.Offer(cache.Confirmed{Data: l.data(), At: now.status.ConfirmedAt, Scope: l.cacheScope})
	}
}

func (l *loop) record(e Event) { l.transitions = l.publisher.history.add(e) }

func (l *loop) current() *published {
	s := l.plan.Status()
	return &published{
		status: Status{
			State: State(s.State), Since: s.Since, Ready: s.Ready, Source: s.Source,
			Fallback: !s.RecoversAt.IsZero(), RecoversAt: s.RecoversAt, ConfirmedAt: s.ConfirmedAt, LastError: s.LastError,
			EnvironmentID: l.environmentID, StoreError: l.storeErr, Sources: l.statuses.of(s.Sources), Counts: Counts(s.Counts), Overrides: l.overrides,
		},
		data: l.view, transitions: l.transitions, backlog: l.backlog, vouched: s.Vouched, refused: s.Refused,
	}
}
