// Package plan decides which source runs and until when, and keeps the status.
//
// A [Plan] has no goroutine, clock, logger or global randomness. Its caller gives
// it inputs, each with its time, and then calls [Plan.Advance] for the orders to
// carry out and [Plan.Transitions] for what has changed. The same inputs and seed
// always give the same answers.
//
// The files in testdata show each rule at work, and are the easiest way to learn them.
package plan

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/monitor"
)

// Config mirrors package flagpipe's Config, which documents it. It has the sources'
// names in place of the sources, and its defaults are already filled in.
type Config struct {
	Initializers, Synchronizers, FDv1, Backups []string
	Standby                                    string
	BackupsFirst, RetryRetired                 bool

	StartTimeout, ReadyGrace   time.Duration
	FailoverAfter, ReturnAfter time.Duration
	RetryRetiredAfter          time.Duration
	MinBackoff, MaxBackoff     time.Duration
}

// A Plan is not safe for concurrent use.
type Plan struct {
	cfg    Config
	random *rand.Rand

	all           sourceList
	initializers  sourceList // the ones that have not run yet
	synchronizers sourceList // the FDv1 sources, if no synchronizer is configured
	fdv1          sourceList
	backups       backups
	standby       *sourceState // nil if there is none
	beforeStandby sourceList   // the synchronizers whose 404s enable the standby

	turn turn
	// attached is the source whose Run has not returned. During a switch it is the
	// old source, while turn already has the new one.
	attached   *sourceState
	backoff    attemptBackoff
	rejections rejectionBackoff
	selector   selectorTrust
	refresh    refresh
	// sequence goes up with each live attempt and each round of refresh. It tells
	// whether an answer came after a call of Refresh.
	sequence int

	fallback            fallback
	recoveredAt         time.Time
	noDataSinceFallback bool // no source has delivered since the last fallback began

	startTimeout    time.Duration // Config.StartTimeout, doubled after each lap without data
	emptyTurns      int           // the turns in this lap that ended without data
	earlierSilentAt time.Time     // the silentAt of an attempt that a planned switch cut short

	data         dataOrigin
	cacheWaitEnd time.Time // no source starts before this; zero once the wait is over
	graceEnd     time.Time // the end of Config.ReadyGrace
	status       Status
	transitions  []Transition
}

// A turn is the time for which one source is the active one, over any number of
// attempts. A deadline that is zero is not set.
type turn struct {
	source               *sourceState // nil when nothing is to run
	clocksStarted        bool
	running              bool // an attempt is under way and its results count
	delivered            bool
	deliveredThisAttempt bool
	cutOff               bool // the source's last data came from a relay that was cut off
	awaitsBackups        bool // no source is left, and what follows depends on the backups

	startAt    time.Time // the end of the backoff
	silentAt   time.Time // when silence is reported as an error
	restartAt  time.Time // when silence ends the attempt
	failoverAt time.Time
	returnAt   time.Time
	transfer   transfer
	// The first and the last result of a fault that the running attempt is riding out.
	faultBegan, faultHeard time.Time
}

func (t *turn) ridesOut(now time.Time) { t.faultBegan, t.faultHeard = cmp.Or(t.faultBegan, now), now }

// dataOrigin says where the data held came from.
type dataOrigin int

const (
	noData      dataOrigin = iota
	unconfirmed            // the cache, a backup, or an initializer that cannot vouch for it
	fromSource
)

// New returns a plan that waits for [Plan.Begin]. All its jitter comes from random.
func New(cfg Config, random *rand.Rand, now time.Time) *Plan {
	p := &Plan{
		cfg:          cfg,
		random:       random,
		startTimeout: cfg.StartTimeout,
		backoff:      attemptBackoff{waits: newDoubling(cfg.MinBackoff)},
		rejections:   rejectionBackoff{waits: newDoubling(cfg.MinBackoff)},
		status:       Status{State: Initializing, Since: now},
	}
	p.initializers = p.addSources(monitor.Initializer, cfg.Initializers)
	p.synchronizers = p.addSources(monitor.Synchronizer, cfg.Synchronizers)
	p.fdv1 = p.addSources(monitor.FDv1, cfg.FDv1)
	p.backups = backups{all: p.addSources(monitor.Backup, cfg.Backups), firstRoundPending: len(cfg.Backups) > 0}
	p.findStandby()
	if !p.canFallBack() {
		p.synchronizers = p.fdv1
	}
	return p
}

func (p *Plan) addSources(role monitor.Role, names []string) sourceList {
	from := len(p.all)
	for _, name := range names {
		p.all = append(p.all, &sourceState{
			SourceStatus: monitor.SourceStatus{Name: name, Role: role, Standing: monitor.Available},
			index:        len(p.all), silenceLimit: p.cfg.StartTimeout, retirementWaits: newDoubling(firstRetryAfter),
		})
	}
	return slices.Clone(p.all[from:])
}

// switchTo makes s the active source, and records the move as an ordinary switch.
func (p *Plan) switchTo(now time.Time, s *sourceState) {
	if s != nil {
		p.emit(Transition{Kind: monitor.Switched, At: now, Source: s.Name, From: p.turn.source.name()})
	}
	p.activate(now, s)
}

// activate makes s the active source, which detaches any attempt that is running.
// A nil s means that no source can run.
func (p *Plan) activate(now time.Time, s *sourceState) {
	p.keepSilenceClock()
	p.turn = turn{source: s}
	if s == nil {
		p.noSourceToRun(now)
	}
}

// noSourceToRun sets the state: Interrupted if a source may run later, and Off if not.
func (p *Plan) noSourceToRun(now time.Time) {
	p.backoff.endHealth(now)
	p.refuseRefresh()
	switch revival := p.awaitedRevival(); {
	case p.fallback.active():
		p.status.LastError = cmp.Or(p.status.LastError, errNoFDv1Source)
		p.emit(Transition{Kind: AwaitingRecovery, At: now, Until: p.fallback.endsAt})
	case !revival.IsZero():
		// After a fallback there may be no error, since FDv1's data has cleared it.
		p.status.LastError = cmp.Or(p.status.LastError, p.synchronizers[0].LastError)
		p.emit(Transition{Kind: AwaitingRevival, At: now, Until: revival})
	case p.backups.firstRoundPending:
		p.turn.awaitsBackups = true
	default:
		p.status.LastError = p.all.exhaustedError()
		p.setState(now, Off)
		p.emit(Transition{Kind: monitor.Exhausted, At: now, Err: p.status.LastError})
		return
	}
	p.setState(now, Interrupted)
}

// candidates returns the sources that may be chosen, once the initializers are done.
func (p *Plan) candidates() sourceList {
	if p.fallback.active() {
		return p.fdv1
	}
	return p.synchronizers
}

// moveToNext makes the next available source the active one, with no backoff. Outside
// a fallback, that counts as a failover.
func (p *Plan) moveToNext(now time.Time) {
	from := p.turn.source
	next := p.candidates().after(from)
	if next == nil || p.fallback.active() {
		p.switchTo(now, next)
		return
	}
	p.status.Counts.Failovers++
	p.emit(Transition{Kind: monitor.FailedOver, At: now, Source: next.Name, From: from.Name, Err: from.LastError})
	p.activate(now, next)
}

// jitter draws uniformly from [0, limit].
func (p *Plan) jitter(limit time.Duration) time.Duration {
	return time.Duration(p.random.Uint64N(uint64(limit) + 1)) //nolint:gosec // limit is never negative
}
