package modeltest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
)

// An invariant is a promise that a failure names.
type invariant string

const (
	oneSource       invariant = "never two sources at once"
	detachedIsMute  invariant = "a result counts only until its source is detached"
	snapshotIsFold  invariant = "every snapshot is the fold of the accepted change sets"
	selectorBelongs invariant = "a selector belongs to the data held"
	exactTTL        invariant = "a fallback ends exactly at its TTL"
	staysRetired    invariant = "a retired source stays retired"
	respectsBackoff invariant = "attempts respect the backoff"
	watchersAddUp   invariant = "a watcher's changes add up to the snapshot"
	converges       invariant = "once faults stop, it converges on the primary with current data"
	stopWins        invariant = "stop wins every race"
	overridesApart  invariant = "overrides lie over the data until they are lifted, and reach no cache"
	refreshIsFresh  invariant = "Refresh returns on data asked for after the call"
	rightSource     invariant = "the right source is chosen"
	truthfulStatus  invariant = "the status tells the truth"
)

func (i invariant) broken(format string, args ...any) error {
	return fmt.Errorf("BROKEN %q: %w", i, fmt.Errorf(format, args...))
}

// check returns every way in which the trace is wrong. Only the first needs the model.
func check(s schedule, r *rules, t *trace, seen tally) error {
	c := checker{models: []model{newModel(r)}, seen: seen}
	err := c.replay(t)
	if err = errors.Join(err, checkSelectors(r, t), checkWatchers(s, t), checkConvergence(r, t), checkOverrides(t), checkRefreshes(t)); err != nil {
		return fmt.Errorf("%w\n\n%+v\n%s", err, r.config, t.story(r, c.now))
	}
	return nil
}

// A checker keeps every state of the model that explains the trace so far.
// Jitter and races fork them, and each view of the Composite prunes them.
type checker struct {
	models []model
	now    time.Duration
	seen   tally
}

func (c *checker) replay(t *trace) error {
	var last view
	for _, in := range t.instants {
		// Nothing stirred between two instants, so a timer due then must change nothing that shows.
		for at := c.nextDeadline(); at < in.at; at = c.nextDeadline() {
			if err := c.step(instant{at: at, view: last}, last.data); err != nil {
				return fmt.Errorf("at %v, when nothing happened: %w", at, err)
			}
		}
		if err := c.step(in, last.data); err != nil {
			return fmt.Errorf("at %v: %w", in.at, err)
		}
		last = in.view
	}
	return nil
}

func (c *checker) nextDeadline() time.Duration {
	next := never
	for _, m := range c.models {
		next = min(next, m.nextRing(), m.startsAt().to)
	}
	return next
}

// step takes the instant's events in order, with the timers that are due, and
// the stop, at every possible place among them.
func (c *checker) step(in instant, before data) error {
	c.now = in.at
	for i := range c.models {
		c.models[i].now, c.models[i].shown = in.at, ""
	}
	for _, e := range in.events {
		c.fork(in.stopped)
		if len(c.models) > 1 && e.kind == sent {
			c.seen[tiedResult]++
		}
		if err := c.keep(func(m *model) error { return m.see(e) }); err != nil {
			return err
		}
	}
	c.fork(in.stopped)
	c.models = slices.DeleteFunc(c.models, func(m model) bool { return m.nextRing() <= in.at || in.stopped && m.running() })
	return c.keep(func(m *model) error { return cmp.Or(m.explains(in.view), m.explainsUpdates(before, in.shown)) })
}

// fork adds every state that the models can reach by themselves.
func (c *checker) fork(mayStop bool) {
	for i := 0; i < len(c.models); i++ {
		timers := c.models[i].timers()
		if mayStop && c.models[i].running() {
			timers = append(timers, timer{ring: func(m *model) { m.end(succeeded) }})
		}
		for _, t := range timers {
			if t.at.from <= c.now {
				m := c.models[i]
				t.ring(&m)
				c.models = appendNew(c.models, m)
			}
		}
	}
}

// keep drops the models that fail. If that is all of them, it gives their reasons.
func (c *checker) keep(try func(*model) error) error {
	var kept []model
	var reasons []error
	for _, m := range c.models {
		if err := try(&m); err == nil {
			kept = appendNew(kept, m)
		} else if !slices.ContainsFunc(reasons, func(r error) bool { return r.Error() == err.Error() }) {
			reasons = append(reasons, err)
		}
	}
	if c.models = kept; len(kept) > 0 {
		return nil
	}
	return fmt.Errorf("no order of the timers explains it:\n%w", errors.Join(reasons...))
}

func appendNew(models []model, m model) []model {
	if slices.Contains(models, m) {
		return models
	}
	return append(models, m)
}

// explains compares the model with a view, and learns from it a TTL that has jitter.
func (m *model) explains(v view) error {
	if !m.running() {
		return m.explainsEnd(v)
	}
	s := v.status
	if s.Fallback != m.inFallback() || v.recoversAt < m.recoversAt.from || v.recoversAt > m.recoversAt.to {
		return exactTTL.broken("Fallback is %t until %v, want until %v", s.Fallback, window{v.recoversAt, v.recoversAt}, m.recoversAt)
	}
	m.recoversAt = window{v.recoversAt, v.recoversAt}
	if v.lastApplied != m.lastApplied {
		return detachedIsMute.broken("the last result applied was %+v, want %+v", v.lastApplied, m.lastApplied)
	}
	for i, got := range s.Sources {
		if err, ok := errors.AsType[taggedError](got.LastError); ok && err.tag != m.sources[i].lastError {
			return detachedIsMute.broken("%s has the error of the result %+v, want %+v", got.Name, err.tag, m.sources[i].lastError)
		}
		if want := m.sources[i].standing; got.Standing != want {
			broken := truthfulStatus
			if want == monitor.Retired {
				broken = staysRetired
			}
			return broken.broken("%s is %s, want %s", got.Name, got.Standing, want)
		}
	}
	s.Counts.Errors = 0 // how time-outs add up is not promised
	switch {
	case v.data != m.data:
		return snapshotIsFold.broken("it is %v, want %v", v.data, m.data)
	case s.Source != m.name(m.turn.source):
		return rightSource.broken("it is %q, want %q", s.Source, m.name(m.turn.source))
	case m.startsAt().to <= m.now:
		return respectsBackoff.broken("%s has not started by %v", s.Source, m.startsAt())
	case s.State != m.state || s.Ready != m.ready():
		return truthfulStatus.broken("it is %s with Ready %t, want %s with %t", s.State, s.Ready, m.state, m.ready())
	case s.Counts != m.counts:
		return truthfulStatus.broken("the counts are %+v, want %+v", s.Counts, m.counts)
	case s.State == flagpipe.Interrupted && s.LastError == nil, (s.State == flagpipe.Off) != errors.Is(s.LastError, flagpipe.ErrExhausted):
		return truthfulStatus.broken("it is %s with the error %v", s.State, s.LastError)
	case v.run != blocked || (v.waitReady == succeeded) != m.ready():
		return truthfulStatus.broken("Run is %s and WaitReady is %s, with Ready %t", v.run, v.waitReady, m.ready())
	}
	return nil
}

// explainsEnd asks little of the status while Run waits for its last attempt.
func (m *model) explainsEnd(v view) error {
	want := m.ending
	if m.attempt != noAttempt {
		want = blocked
	}
	switch s := v.status; {
	case v.data != m.data:
		return stopWins.broken("the data is %v, want %v", v.data, m.data)
	case v.run != want:
		return stopWins.broken("Run is %s, want %s", v.run, want)
	case want == blocked:
	case s.State != flagpipe.Off || s.Source != "" || s.Ready != m.ready() || v.waitReady == blocked || (v.waitReady == succeeded) != m.ready():
		return stopWins.broken("Run left WaitReady %s and the status %+v", v.waitReady, s)
	}
	return nil
}

// explainsUpdates covers the snapshots that came and went within the instant.
func (m *model) explainsUpdates(before data, updates []data) error {
	var shown string
	for _, d := range updates {
		if d != before {
			shown += d.String()
		}
		before = d
	}
	if shown != m.shown && len(updates) < maxLag {
		return snapshotIsFold.broken("a watcher saw %s, want %s", shown, m.shown)
	}
	return nil
}

// checkSelectors asks the server what each selector that was shown stands for.
func checkSelectors(r *rules, t *trace) error {
	for _, u := range t.prompt.updates {
		if got := dataOf(u.Snapshot.WithoutOverrides()); got.selector.State != "" {
			if want := t.states[got.selector.Version].rewritten(r.Staged); got != want {
				return selectorBelongs.broken("the snapshot was %v, and the server's %v", got, want)
			}
		}
	}
	return nil
}

func checkConvergence(r *rules, t *trace) error {
	if t.endless {
		return converges.broken("it was still busy after %d instants", maxInstants)
	}
	if t.calm == nil {
		return nil
	}
	s := t.calm.status
	i := slices.IndexFunc(r.steady, func(i int) bool { return s.Sources[i].Standing != monitor.Retired })
	if i < 0 {
		return nil // there is nothing to converge on
	}
	primary, current := r.names[r.steady[i]], t.states[len(t.states)-1].rewritten(r.Staged)
	if s.State != flagpipe.Valid || s.LastError != nil || s.Fallback || s.Source != primary || t.calm.data != current {
		return converges.broken("it is %s on %q with %v and the error %v, want valid on %s with %v",
			s.State, s.Source, t.calm.data, s.LastError, primary, current)
	}
	return nil
}
