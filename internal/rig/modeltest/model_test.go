package modeltest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

// The documented figures, written out again so that a change to the library's shows.
const (
	abandonAfter         = 5 * time.Second
	healthyAfter         = time.Minute
	maxTTL               = time.Hour
	maxLag               = 32
	recoveryGap          = time.Second
	refreshGap           = time.Second
	longestRejectionWait = 5 * time.Minute
	longestHold          = 10 * time.Minute
)

const (
	never      time.Duration = math.MaxInt64
	nobody                   = -1
	maxSources               = 9
)

// rules are a config with its defaults filled in. Sources are numbered in the
// order of Status.Sources.
type rules struct {
	config
	names []string
	// steady take turns after the initializers, and fallback during a fallback.
	steady, fallback []int
}

func rulesOf(c config) *rules {
	c.StartTimeout = cmp.Or(c.StartTimeout, 10*time.Second)
	c.ReadyGrace = cmp.Or(c.ReadyGrace, 2*time.Second)
	c.FailoverAfter = cmp.Or(c.FailoverAfter, 2*time.Minute)
	c.ReturnAfter = cmp.Or(c.ReturnAfter, 5*time.Minute)
	c.MinBackoff = cmp.Or(c.MinBackoff, time.Second)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, 30*time.Second)
	r := &rules{config: c}
	add := func(role string, n int) (sources []int) {
		for i := range n {
			sources = append(sources, len(r.names))
			r.names = append(r.names, fmt.Sprint(role, i))
		}
		return sources
	}
	add("init", c.Initializers)
	r.steady, r.fallback = add("sync", c.Synchronizers), add("fdv1-", c.FDv1)
	if c.Synchronizers == 0 {
		r.steady, r.fallback = r.fallback, nil
	}
	return r
}

func (r *rules) isInitializer(s int) bool { return s != nobody && s < r.Initializers }
func (r *rules) isFDv1(s int) bool        { return s >= r.Initializers+r.Synchronizers }

func (r *rules) name(s int) string {
	if s == nobody {
		return ""
	}
	return r.names[s]
}

// A model is one state that the Composite may be in. It is a plain value, so
// that the checker can copy it wherever more than one thing may happen.
type model struct {
	*rules
	now time.Duration

	sources     [maxSources]source
	turn        turn
	attempt     attempt
	recoversAt  window // off unless there is a fallback
	round       round
	recoveredAt time.Duration
	starved     bool // nothing was delivered since the last fallback began
	hold        hold
	silentAt    window  // carried over from turns that a planned switch cut short
	ending      outcome // what Run returns once the attempt has gone

	backoff       time.Duration // the next, before jitter
	healthySince  time.Duration
	patience      time.Duration // the start timeout, as doubled
	barrenTurns   int           // in this lap
	rejectionWait time.Duration // the next, before jitter
	rejectedUntil window
	badData       int // failures over invalid data since any was applied

	data        data
	shown       string // each value that data has taken in this instant
	hasData     bool
	onlyCached  bool
	graceOver   bool
	state       flagpipe.State
	counts      monitor.Counts
	lastApplied tag
}

// A hold makes a recovery wait for FDv1.
type hold int

const (
	noHold hold = iota
	holdAhead
	holding
)

type source struct {
	restarts  int // for silence, since it delivered
	standing  monitor.Standing
	abandoned bool
	heldUntil window // by RetryAfter
	revivesAt window
	lastError tag // its last result whose error counted
}

// A turn lasts while one source is the chosen one.
type turn struct {
	source    int
	begun     bool // the predecessor has gone
	delivered bool

	startAt, silentAt, failoverAt, returnAt window
}

// An attempt is a call of Run that has neither returned nor been abandoned.
type attempt struct {
	id, source           int
	counts               bool // it has not been detached
	hasBasis, delivered  bool
	abandonAt, restartAt window
}

var noAttempt = attempt{id: nobody, source: nobody, abandonAt: off, restartAt: off}

func newModel(r *rules) model {
	m := model{
		rules: r, turn: turnOf(nobody), attempt: noAttempt, recoversAt: off, recoveredAt: -recoveryGap, silentAt: off, ending: blocked,
		round:   round{askedAt: never, startedAt: -refreshGap},
		backoff: r.MinBackoff, rejectionWait: r.MinBackoff, healthySince: never, patience: r.StartTimeout, state: flagpipe.Initializing,
	}
	for s := range r.names {
		m.sources[s] = source{standing: monitor.Available, revivesAt: off}
	}
	return m
}

func turnOf(s int) turn { return turn{source: s, silentAt: off, failoverAt: off, returnAt: off} }

func (m *model) running() bool    { return m.ending == blocked }
func (m *model) inFallback() bool { return m.recoversAt != off }
func (m *model) ready() bool      { return m.hasData && m.graceOver }

// see takes one event, or says why it cannot happen now.
func (m *model) see(e event) error {
	ours := e.attempt == m.attempt.id
	switch {
	case e.kind == called && m.running():
		m.begin()
	case e.kind == acted:
		m.acted(e.act)
	case e.kind == started:
		return m.started(e)
	case e.kind == sent && ours && m.attempt.counts:
		m.received(e.result, e.fault)
	case e.kind == cancelled && ours && m.attempt.counts:
		return rightSource.broken("%s was cancelled for no reason", m.name(m.attempt.source))
	case e.kind == returned && ours:
		m.returned(e.fault)
	}
	return nil
}

func (m *model) begin() {
	if m.Cached {
		cached := data{}.fold(newServer().since(0))
		if m.Staged {
			cached.selector = pipeline.Selector{}
		}
		m.keep(cached)
		m.onlyCached = true
	}
	m.initializeFrom(0)
}

func (m *model) started(e event) error {
	var selector pipeline.Selector
	if m.badData < 2 {
		selector = m.data.selector
	}
	switch name := m.name(e.source); {
	case !m.running():
		return stopWins.broken("%s started after the end", name)
	case m.attempt != noAttempt:
		return oneSource.broken("%s started while %s ran", name, m.name(m.attempt.source))
	case m.sources[e.source].standing == monitor.Retired:
		return staysRetired.broken("%s started", name)
	case m.sources[e.source].standing == monitor.Suspended:
		return exactTTL.broken("%s started during a fallback that ends at %v", name, m.recoversAt)
	case e.source != m.turn.source:
		return rightSource.broken("%s started, not %q", name, m.name(m.turn.source))
	case m.now < m.startsAt().from || !m.turn.begun:
		return respectsBackoff.broken("%s started before %v", name, m.startsAt())
	case e.selector != selector:
		return selectorBelongs.broken("%s was given %v, not %v", name, e.selector, selector)
	}
	m.attempt = attempt{id: e.attempt, source: e.source, counts: true, hasBasis: selector.State != "", abandonAt: off}
	if m.round.open || m.round.askedAt != never {
		m.round = round{askedAt: never, startedAt: m.now, open: true}
	}
	m.turn.silentAt = m.after(m.patience)
	m.attempt.restartAt = m.after(m.StartTimeout << m.sources[e.source].restarts)
	return nil
}

// received takes the data first, then the directive or the error.
func (m *model) received(r taggedResult, f fault) {
	s := m.turn.source
	if r.Err != nil {
		m.sources[s].lastError = r.tag
	}
	rejected := r.Data != nil && !m.offered(*r.Data, r.tag)
	if rejected {
		f = fault{Kind: invalidData}
		m.reject()
	}
	switch failing := f.Kind != noFault; {
	case !m.running():
	case r.Fallback != nil && m.isFDv1(s):
		if m.inFallback() {
			m.replaceTTL(r.Fallback.TTL)
		}
		if failing {
			m.fail(f)
		}
	case r.Fallback != nil:
		if failing {
			m.blame(f)
		}
		m.fallBack(r.Fallback.TTL)
	case rejected, failing && m.isInitializer(s):
		m.fail(f)
	case m.isInitializer(s):
		m.initializeFrom(s + 1)
	case failing:
		m.attempt.restartAt, m.round.open = off, false
		m.release()
		m.interrupt()
	}
}

func (m *model) reject() {
	if !m.running() {
		return
	}
	m.counts.Rejections++
	if m.isInitializer(m.turn.source) {
		return
	}
	if wait := min(m.rejectionWait, longestRejectionWait); wait > m.MaxBackoff {
		m.rejectedUntil = m.between(wait-wait/2, wait)
	}
	m.rejectionWait = min(2*m.rejectionWait, longestRejectionWait)
}

// offered reports false if the change set is invalid or rejected.
func (m *model) offered(set pipeline.ChangeSet, id tag) bool {
	if set.Intent == 0 || set.Intent != pipeline.Full && !m.attempt.hasBasis {
		return false
	}
	if order := orderIn(set); m.Staged && order != "" {
		if order == stopRun {
			m.end(succeeded)
		}
		return false
	}
	confirms := !m.isInitializer(m.turn.source) || set.Intent == pipeline.None || set.Selector.State != ""
	if !confirms && m.hasData && len(m.steady) > 0 {
		return true // it is passed over, which the rule decides after the stages
	}

	m.keep(m.data.fold(set))
	m.onlyCached, m.attempt.hasBasis, m.lastApplied = false, true, id
	m.counts.ChangeSets++
	if set.Intent != pipeline.None {
		m.badData, m.rejectionWait = 0, m.MinBackoff
	}
	if confirms {
		m.state, m.graceOver = flagpipe.Valid, true
		m.attempt.delivered, m.turn.delivered = true, true
		m.turn.silentAt, m.turn.failoverAt, m.silentAt, m.attempt.restartAt = off, off, off, off
		m.sources[m.turn.source].restarts, m.starved, m.round.open = 0, false, false
		m.release()
		m.patience, m.barrenTurns = m.StartTimeout, 0
		m.healthySince = min(m.healthySince, m.now)
	}
	return true
}

func (m *model) keep(d data) {
	if d = d.rewritten(m.Staged); d != m.data {
		m.shown += d.String()
	}
	m.data, m.hasData = d, true
}

func (m *model) returned(f fault) {
	was := m.attempt
	m.attempt = noAttempt
	switch {
	case !was.counts:
	case f.Kind != noFault || !was.delivered:
		m.fail(f)
	default:
		m.endHealth()
		m.backOff()
	}
	m.beginTurn()
}

// fail ends the chosen source's attempt with an error.
func (m *model) fail(f fault) {
	s := m.turn.source
	m.blame(f)
	m.detach()
	if f.Kind == terminal {
		m.sources[s].standing = monitor.Retired
	}
	switch {
	case m.isInitializer(s):
		m.initializeFrom(s + 1)
	case f.Kind == terminal:
		if m.RetryRetiredAfter > 0 {
			m.sources[s].revivesAt = m.after(m.RetryRetiredAfter)
		}
		m.moveOn()
	case m.inFallback():
		m.choose(m.next(s))
		m.backOff()
	default:
		m.backOff()
	}
}

func (m *model) blame(f fault) {
	if f.RetryAfter > 0 {
		m.sources[m.turn.source].heldUntil = m.between(f.RetryAfter, f.RetryAfter+f.RetryAfter/5)
	}
	if f.Kind == invalidData {
		m.badData++
	}
	m.release()
	if !m.isInitializer(m.turn.source) {
		m.interrupt()
	}
}

func (m *model) interrupt() {
	m.state, m.graceOver, m.silentAt = flagpipe.Interrupted, true, off
	m.endHealth()
}

func (m *model) endHealth() {
	if m.now-m.healthySince >= healthyAfter {
		m.backoff = m.MinBackoff
	}
	m.healthySince, m.turn.silentAt = never, off
	if m.turn.failoverAt == off {
		m.turn.failoverAt = m.after(m.FailoverAfter)
	}
}

func (m *model) backOff() {
	m.round.open = false
	m.turn.startAt = m.between(m.backoff-m.backoff/2, m.backoff)
	m.backoff = min(2*m.backoff, m.MaxBackoff)
}

func (m *model) fallBack(ttl time.Duration) {
	if m.Synchronizers == 0 {
		m.initializeFrom(m.Initializers)
		return
	}
	m.recoversAt = m.expiry(ttl)
	m.counts.Fallbacks++
	for _, s := range m.steady {
		if m.sources[s].standing == monitor.Available {
			m.sources[s].standing = monitor.Suspended
		}
	}
	if m.starved {
		m.hold = holdAhead
	}
	m.starved = true
	m.choose(m.next(nobody))
}

func (m *model) replaceTTL(ttl time.Duration) {
	m.recoversAt, m.hold = m.expiry(ttl), min(m.hold, holdAhead)
}

// release lets a recovery come that was to wait for FDv1.
func (m *model) release() {
	if m.hold == holding {
		m.recoversAt = m.after(0)
	}
	m.hold = noHold
}

func (m *model) expiry(ttl time.Duration) window {
	if ttl <= 0 || ttl > maxTTL {
		return m.between(maxTTL/2, maxTTL)
	}
	return m.after(max(ttl, m.recoveredAt+recoveryGap-m.now))
}

// initializeFrom goes on to initializer s, or to what follows the initializers.
func (m *model) initializeFrom(s int) {
	switch {
	case s < m.Initializers && m.state != flagpipe.Valid:
		m.choose(s)
	case len(m.steady) == 0 && m.hasData && !m.onlyCached:
		m.detach()
		m.turn, m.state, m.graceOver, m.round.open = turnOf(nobody), flagpipe.Valid, true, false
	default:
		m.choose(m.next(nobody))
	}
}

// next returns the available source after s, wrapping round as far as s itself.
// After nobody comes the first.
func (m *model) next(s int) int {
	ring := m.steady
	if m.inFallback() {
		ring = m.fallback
	}
	from := slices.Index(ring, s) + 1
	for i := range ring {
		if next := ring[(from+i)%len(ring)]; m.sources[next].standing == monitor.Available {
			return next
		}
	}
	return nobody
}

func (m *model) moveOn() {
	next := m.next(m.turn.source)
	if next != nobody && !m.inFallback() {
		m.counts.Failovers++
	}
	m.choose(next)
}

func (m *model) carrySilence() {
	if m.state != flagpipe.Interrupted && !m.isInitializer(m.turn.source) && m.turn.silentAt.to < m.silentAt.to {
		m.silentAt = m.turn.silentAt
	}
}

func (m *model) choose(s int) {
	m.detach()
	m.carrySilence()
	m.turn, m.round.open = turnOf(s), m.round.open && s != nobody
	switch {
	case s != nobody:
		m.beginTurn()
	case m.inFallback() || slices.ContainsFunc(m.steady, func(s int) bool { return m.sources[s].revivesAt != off }):
		m.interrupt()
	case m.hasData:
		m.interrupt()
		m.state = flagpipe.Off
	default:
		m.end(exhausted)
	}
}

// beginTurn starts the chosen source's clocks, if its predecessor has gone.
func (m *model) beginTurn() {
	if m.turn.source == nobody || m.turn.begun || m.attempt != noAttempt || m.now < m.gapEnd().from {
		return
	}
	// A wait with jitter may end unseen, at any moment of its window.
	late := max(m.gapEnd().to-m.now, 0)
	m.turn.begun = true
	m.turn.silentAt = m.between(m.patience, m.patience+late)
	m.turn.failoverAt = m.turn.silentAt
	m.turn.returnAt = m.between(m.ReturnAfter-m.ReturnAfter/5, m.ReturnAfter+late)
}

func (m *model) detach() {
	if m.attempt.counts {
		m.attempt.counts, m.attempt.abandonAt = false, m.after(abandonAfter)
	}
}

func (m *model) end(o outcome) {
	m.detach()
	m.ending, m.turn, m.graceOver = o, turnOf(nobody), true
}
