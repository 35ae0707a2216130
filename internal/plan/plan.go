package flagpipe

import (
	"slices"
	"time"
)

// A plan decides which source runs and until when, and keeps the status. It has
// no goroutine, clock or channel: the loop tells it what happened (events.go)
// and what time it is (deadlines.go), and it answers in its turn field.
type plan struct {
	cfg Config
	log *journal

	all           roster
	initializers  roster // those still to run
	synchronizers roster // the FDv1 sources, if no synchronizer is configured
	fdv1          roster
	canFallBack   bool // there is a synchronizer to come back to

	turn     turn
	attached *slot // whose Run has not returned; it differs from turn.slot during a switch
	fallback fallbackWindow
	delays   delays

	startTimeout time.Duration // doubles after each lap of silent turns
	silentTurns  int
	invalidRuns  int // failures over invalid data since a Full or Partial was applied

	held     origin
	graceEnd time.Time // until then, unconfirmed data does not make it Ready; zero after
	status   Status
}

// A turn is the time for which one source is the chosen one, over any number of
// attempts. Zero times are deadlines that are not set.
type turn struct {
	slot      *slot // nil when nothing is to run
	begun     bool  // the predecessor has gone, and the clocks have started
	running   bool  // an attempt is under way and its results count
	delivered bool  // in this turn
	fruitful  bool  // in this attempt

	startAt    time.Time // the end of the backoff
	silentAt   time.Time // when having delivered nothing becomes an error
	failoverAt time.Time
	returnAt   time.Time
}

// origin is where the data that is held came from.
type origin int

const (
	noData origin = iota
	fromCache
	fromSource
)

func newPlan(cfg Config, now time.Time) *plan {
	p := &plan{
		cfg:           cfg,
		log:           &journal{Logger: cfg.Logger},
		initializers:  newRoster(RoleInitializer, cfg.Initializers),
		synchronizers: newRoster(RoleSynchronizer, cfg.Synchronizers),
		fdv1:          newRoster(RoleFDv1, cfg.FDv1),
		canFallBack:   len(cfg.Synchronizers) > 0,
		delays:        newDelays(cfg.MinBackoff, cfg.MaxBackoff),
		startTimeout:  cfg.StartTimeout,
		status:        Status{State: Initializing, Since: now},
	}
	p.all = slices.Concat(p.initializers, p.synchronizers, p.fdv1)
	if !p.canFallBack {
		p.synchronizers, p.fdv1 = p.fdv1, nil
	}
	return p
}

func (p *plan) begin(now time.Time) {
	p.graceEnd = now.Add(p.cfg.ReadyGrace)
	p.startNext(now)
}

// startNext moves on through the start: each initializer, then the primary.
func (p *plan) startNext(now time.Time) {
	switch {
	case len(p.initializers) > 0:
		p.choose(now, p.initializers[0])
		p.initializers = p.initializers[1:]
	case len(p.synchronizers) == 0 && p.held == fromSource:
		p.turn = turn{} // initializers only: theirs is the data, for good
		p.confirm(now)
	default:
		p.choose(now, p.synchronizers.first())
	}
}

// choose gives the turn to s, which detaches whatever runs. With a nil s,
// nothing is to run.
func (p *plan) choose(now time.Time, s *slot) {
	p.turn = turn{slot: s}
	if s != nil {
		return
	}
	p.delays.broken(now)
	switch {
	case p.fallback.open():
		if p.status.LastError == nil {
			p.status.LastError = errNoFDv1Source
		}
		p.setState(now, Interrupted)
		p.log.Warn("no FDv1 source to run; waiting for recovery", "recovers_at", p.fallback.endsAt)
	case !p.synchronizers.nextRevival().IsZero():
		p.setState(now, Interrupted)
		p.log.Warn("every source is retired; waiting to retry", "retries_at", p.synchronizers.nextRevival())
	default:
		p.status.LastError = p.all.exhausted()
		p.setState(now, Off)
		p.log.Error("no source is left", "error", p.status.LastError)
	}
	p.endGrace()
}

// inPlay returns the sources from which the next is chosen, once the
// initializers are done.
func (p *plan) inPlay() roster {
	if p.fallback.open() {
		return p.fdv1
	}
	return p.synchronizers
}

// start returns the source to attach now, if there is one.
func (p *plan) start(now time.Time) *slot {
	t := &p.turn
	if t.slot == nil || p.attached != nil {
		return nil
	}
	if !t.begun {
		p.startClocks(now)
	}
	if now.Before(p.startsAt()) {
		return nil
	}
	t.running, t.fruitful, t.silentAt = true, false, now.Add(p.startTimeout)
	p.attached = t.slot
	p.log.Debug("source starting", "source", t.slot.Name, "role", t.slot.Role)
	return t.slot
}

func (p *plan) stop(now time.Time) {
	p.turn, p.fallback = turn{}, fallbackWindow{}
	p.status.Ready = p.held != noData
	p.setState(now, Off)
	p.log.Debug("stopped")
}

// hopeless returns why there is no data and never will be, or nil.
func (p *plan) hopeless() error {
	if p.status.State == Off && !p.status.Ready {
		return p.status.LastError
	}
	return nil
}

// trustsSelector is false after repeated invalid data: the same selector would
// only bring the same delta again.
func (p *plan) trustsSelector() bool { return p.invalidRuns < 2 }

// prefersCache reports whether the cache outranks data without a selector, such
// as an initializer's file. It does not if no later source could replace it.
func (p *plan) prefersCache() bool {
	return p.held == fromCache && p.turn.slot.Role == RoleInitializer && len(p.synchronizers) > 0
}

func (p *plan) setState(now time.Time, state State) {
	if p.status.State != state {
		p.status.State, p.status.Since = state, now
	}
}

// endGrace stops waiting for live data: whatever is held will have to do.
func (p *plan) endGrace() {
	p.graceEnd = time.Time{}
	if p.held != noData && !p.status.Ready {
		p.status.Ready = true
		p.log.Warn("ready on unconfirmed data")
	}
}

func (p *plan) report() Status {
	p.status.Sources = p.all.statuses(p.status.Sources)
	status := p.status
	status.Fallback, status.RecoversAt = p.fallback.open(), p.fallback.endsAt
	if p.turn.slot != nil {
		status.Source = p.turn.slot.Name
	}
	return status
}
