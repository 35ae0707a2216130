// Package plan decides which source runs and until when, and keeps the status.
//
// A [Plan] has no goroutine, clock, logger or global randomness. Its caller gives
// it inputs, each with its time, and then calls [Plan.Advance] for the orders to
// carry out and [Plan.Transitions] for what has changed. The same inputs and seed
// always give the same answers.
package plan

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// Config names the sources, and gives the timings with their defaults filled in.
type Config struct {
	Initializers, Synchronizers, FDv1, Backups []string
	// These mirror package flagpipe's Config, which documents them.
	Standby                    string
	BackupsFirst, RetryRetired bool

	StartTimeout, ReadyGrace   time.Duration
	FailoverAfter, ReturnAfter time.Duration
	RetryRetiredAfter          time.Duration
	MinBackoff, MaxBackoff     time.Duration
}

// A Plan is not safe for concurrent use.
type Plan struct {
	cfg    Config
	random *rand.Rand

	all           roster
	initializers  roster // those still to run
	synchronizers roster // the FDv1 sources, if no synchronizer is configured
	fdv1          roster
	backups       backups
	standby       *sourceState // nil if there is none
	beforeStandby roster
	canFallBack   bool // there is a synchronizer to come back to

	turn       turn
	attached   *sourceState // whose Run has not returned; during a switch it is not turn.source
	retries    retries
	rejections rejections
	selector   selectorTrust
	refresh    refresh
	attempts   int // started so far, and rounds of refresh begun

	fallback    fallback
	recoveredAt time.Time
	starved     bool // nothing has been delivered since the last fallback began

	startTimeout    time.Duration // doubles after each lap of silent turns
	silentTurns     int
	carriedSilentAt time.Time // the silentAt of an earlier attempt that a planned switch cut short

	held         origin
	cacheWaitEnd time.Time // until then, no source starts; zero after
	graceEnd     time.Time // until then, unconfirmed data does not make it Ready; zero after
	status       Status
	transitions  []Transition
}

// A turn is the time for which one source is the chosen one, over any number of
// attempts. Zero times are deadlines that are not set.
type turn struct {
	source               *sourceState // nil when nothing is to run
	begun                bool         // the predecessor has gone, and the clocks have started
	running              bool         // an attempt is under way and its results count
	delivered            bool
	deliveredThisAttempt bool
	cutOff               bool // its last data came from a relay that was cut off

	startAt    time.Time // the end of the backoff
	silentAt   time.Time // when having delivered nothing becomes an error
	restartAt  time.Time // when it ends the attempt
	failoverAt time.Time
	returnAt   time.Time
	transfer   transfer
}

// origin is where the data that is held came from.
type origin int

const (
	noData      origin = iota
	unconfirmed        // such as the cache's or a backup's
	fromSource
)

// New returns a plan that waits for [Plan.Begin]. All its jitter comes from random.
func New(cfg Config, random *rand.Rand, now time.Time) *Plan {
	p := &Plan{
		cfg:          cfg,
		random:       random,
		canFallBack:  len(cfg.Synchronizers) > 0,
		startTimeout: cfg.StartTimeout,
		retries:      retries{waits: newDoubling(cfg.MinBackoff)},
		rejections:   rejections{waits: newDoubling(cfg.MinBackoff)},
		status:       Status{State: Initializing, Since: now},
	}
	p.initializers = p.enlist(Initializer, cfg.Initializers)
	p.synchronizers = p.enlist(Synchronizer, cfg.Synchronizers)
	p.fdv1 = p.enlist(FDv1, cfg.FDv1)
	p.backups = backups{all: p.enlist(Backup, cfg.Backups), awaited: len(cfg.Backups) > 0}
	p.findStandby()
	if !p.canFallBack {
		p.synchronizers, p.fdv1 = p.fdv1, nil
	}
	return p
}

func (p *Plan) enlist(role Role, names []string) roster {
	from := len(p.all)
	for _, name := range names {
		p.all = append(p.all, &sourceState{
			SourceStatus: SourceStatus{Name: name, Role: role, Standing: Available},
			index:        len(p.all), allowance: p.cfg.StartTimeout, retirementWaits: newDoubling(firstRetryAfter),
		})
	}
	return slices.Clone(p.all[from:])
}

// switchTo makes s the active source, and records the move as an ordinary switch.
func (p *Plan) switchTo(now time.Time, s *sourceState) {
	if s != nil {
		p.emit(Transition{Kind: Switched, At: now, Source: s.Name, From: p.turn.source.name()})
	}
	p.choose(now, s)
}

// choose makes s the active source, which detaches whatever runs. A nil s means
// that no source can run, and choose then works out whether that will change.
func (p *Plan) choose(now time.Time, s *sourceState) {
	p.carrySilence()
	p.turn = turn{source: s}
	if s != nil {
		return
	}
	p.retries.endHealth(now)
	p.refuseRefresh()
	switch revival := p.awaitedRevival(); {
	case p.fallback.open():
		p.status.LastError = cmp.Or(p.status.LastError, errNoFDv1Source)
		p.setState(now, Interrupted)
		p.emit(Transition{Kind: AwaitingRecovery, At: now, Until: p.fallback.endsAt})
	case !revival.IsZero():
		p.status.LastError = cmp.Or(p.status.LastError, p.synchronizers[0].LastError) // FDv1's data has cleared it
		p.setState(now, Interrupted)
		p.emit(Transition{Kind: AwaitingRevival, At: now, Until: revival})
	case p.backups.awaited:
		p.setState(now, Interrupted)
	default:
		p.status.LastError = p.all.exhausted()
		p.setState(now, Off)
		p.emit(Transition{Kind: Exhausted, At: now, Err: p.status.LastError})
	}
	p.endGrace(now)
}

// inPlay returns the sources from which the next is chosen, once the
// initializers are done.
func (p *Plan) inPlay() roster {
	if p.fallback.open() {
		return p.fdv1
	}
	return p.synchronizers
}

// handOver gives the turn, at once, to the source after the active one.
func (p *Plan) handOver(now time.Time) {
	from := p.turn.source
	next := p.inPlay().after(from)
	if next == nil || p.fallback.open() {
		p.switchTo(now, next)
		return
	}
	p.status.Counts.Failovers++
	p.emit(Transition{Kind: FailedOver, At: now, Source: next.Name, From: from.Name, Err: from.LastError})
	p.choose(now, next)
}

// jitter draws uniformly from [0, limit].
func (p *Plan) jitter(limit time.Duration) time.Duration {
	return time.Duration(p.random.Uint64N(uint64(limit) + 1)) //nolint:gosec // limit is never negative
}
