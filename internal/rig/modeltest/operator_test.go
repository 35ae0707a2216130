package modeltest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

// This file is what an operator does during a schedule, and what must hold of it.

// An act comes Wait after the one before it.
type act struct {
	Wait wait
	Kind actKind
	TTL  time.Duration
	// Items has a bit for each of itemIDs that is overridden.
	Items int
}

type actKind string

const (
	refresh        actKind = "Refresh"
	drill          actKind = "FallBack"
	override       actKind = "override"
	breakOverrides actKind = "break the overrides"
)

const overridden = `"overridden"`

func actsIn(unit time.Duration) *rapid.Generator[[]act] {
	var (
		waits = waitsIn(unit)
		kinds = pick(refresh, refresh, refresh, drill, override, override, breakOverrides)
		ttls  = pick(unit, 5*unit, time.Minute, 0)
		items = pick(0, 0, 1, 2, 5, 16, 31)
	)
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) act {
		return act{Wait: waits.Draw(t, "wait"), Kind: kinds.Draw(t, "kind"), TTL: ttls.Draw(t, "ttl"), Items: items.Draw(t, "items")}
	}), 0, 20)
}

// overlaid is d with the items overridden.
func (d data) overlaid(items int) data {
	for i := range d.items {
		if items&(1<<i) != 0 {
			d.items[i], d.selector = item{object: overridden}, pipeline.Selector{}
		}
	}
	return d
}

// scheduleAct has the next act come due.
func (p *player) scheduleAct() {
	if p.acted < len(p.Acts) {
		time.AfterFunc(max(p.length(p.Acts[p.acted].Wait), 0), func() { p.note(func() { p.actDue = true }) })
	}
}

func (p *player) takeActDue() (due bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	due, p.actDue = p.actDue, false
	return due
}

// act does the act that is due. The observer calls it once all else has
// settled, so an act has an instant of its own, after any others at that time.
func (p *player) act(ctx context.Context) {
	id, a := p.acted, p.Acts[p.acted]
	p.acted++
	p.record(event{kind: acted, attempt: nobody, act: a, actID: id})
	switch a.Kind {
	case refresh:
		go func() {
			err := p.composite.Refresh(ctx)
			p.record(event{kind: refreshed, attempt: nobody, actID: id, failed: err != nil})
		}()
	case drill:
		go func() { _ = p.composite.FallBack(ctx, a.TTL) }() // the model knows whether it may
	case override:
		set := &pipeline.ChangeSet{Intent: pipeline.Full, Changes: data{}.overlaid(a.Items).puts()}
		p.overrides <- pipeline.Result{Data: set}
	case breakOverrides:
		p.overrides <- pipeline.Result{Err: errors.New("scripted")}
	}
}

func (p *player) overrideSource() pipeline.Source {
	if len(p.Acts) == 0 {
		close(p.overridesRead)
		return nil
	}
	haveRead := sync.OnceFunc(func() {
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		for u := range p.composite.Watch(ctx) {
			if u.Status.Overrides.Loaded {
				break
			}
		}
		close(p.overridesRead)
	})
	next := pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full}} // sent again after a restart
	return pipeline.NewSource("overrides", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		for pipeline.Send(ctx, out, next) == nil {
			haveRead()
			select {
			case next = <-p.overrides:
			case <-ctx.Done():
			}
		}
		return nil
	})
}

func (p *player) cacheHasOverride() bool {
	if p.cachePath == "" {
		return false
	}
	content, _ := os.ReadFile(p.cachePath) // it was put there before Run
	return bytes.Contains(content, json.RawMessage(overridden))
}

func checkOverrides(t *trace) error {
	items, broken, stopping := 0, false, false
	for _, in := range t.instants {
		v := in.view
		stopping = stopping || in.stopped || v.status.State == flagpipe.Off && !v.status.Ready
		for _, e := range in.events {
			switch {
			case stopping:
			case e.act.Kind == override:
				items, broken = e.act.Items, false
			case e.act.Kind == breakOverrides:
				broken = true
			}
		}
		switch want := v.data.overlaid(items); {
		case v.cacheHasOverride:
			return overridesApart.broken("at %v the cache has one", in.at)
		case v.served != want:
			return overridesApart.broken("at %v the snapshot is %v, want %v", in.at, v.served, want)
		case len(v.status.Overrides.Items)+len(v.status.Overrides.Waiting) != len(data{}.overlaid(items).puts()),
			v.status.Ready && len(v.status.Overrides.Waiting) > 0, (v.status.Overrides.LastError != nil) != broken:
			return truthfulStatus.broken("at %v the overrides are %+v", in.at, v.status.Overrides)
		}
	}
	return nil
}

// checkRefreshes asks that a call succeeds only on data from an attempt that began
// after it, and that none is left waiting once the faults have stopped.
func checkRefreshes(t *trace) error {
	firstAttempt, attempts, lastDelivering := map[int]int{}, 0, nobody
	for _, in := range t.instants {
		for _, e := range in.events {
			switch {
			case e.act.Kind == refresh:
				firstAttempt[e.actID] = attempts
			case e.kind == started:
				attempts = e.attempt + 1
			case e.kind == sent && e.result.Data != nil:
				lastDelivering = e.attempt
			}
		}
		for _, e := range in.events {
			switch {
			case e.kind != refreshed:
			case !e.failed && lastDelivering < firstAttempt[e.actID]:
				return refreshIsFresh.broken("call %d returned at %v, and no later attempt had delivered", e.actID, in.at)
			case e.failed && in.stopped && t.calm != nil:
				return refreshIsFresh.broken("call %d was still waiting at the end", e.actID)
			}
		}
	}
	return nil
}

// A round is the model's view of the calls of Refresh.
type round struct {
	askedAt, startedAt time.Duration // never and -refreshGap if there is none
	open               bool
}

// gapEnd is when any source may next start, after calls of Refresh and rejections.
func (m *model) gapEnd() window {
	if !m.round.open && m.round.askedAt == never {
		return m.rejectedUntil
	}
	return later(m.rejectedUntil, window{m.round.startedAt + refreshGap, m.round.startedAt + refreshGap})
}

func (m *model) acted(a act) {
	switch {
	case !m.running():
	case a.Kind == refresh:
		m.round.askedAt = min(m.round.askedAt, m.now)
	case a.Kind != drill || m.Synchronizers == 0 || m.state == flagpipe.Off:
	case m.inFallback():
		m.replaceTTL(a.TTL)
	default:
		m.fallBack(a.TTL)
	}
}

// refreshTimers has two, since a RetryAfter with jitter may or may not be over.
func (m *model) refreshTimers() []timer {
	if m.round.askedAt == never || m.round.open || m.isInitializer(m.turn.source) {
		return nil
	}
	at := max(m.round.askedAt, m.round.startedAt+refreshGap)
	return []timer{
		{window{at, at}, func(m *model) { m.beginRound(func(w window) bool { return m.now >= w.from }) }},
		{window{at, at}, func(m *model) { m.beginRound(func(w window) bool { return m.now >= w.to }) }},
	}
}

func (m *model) beginRound(over func(window) bool) {
	primary := m.next(nobody)
	for s := range m.names {
		if it := &m.sources[s]; it.standing == monitor.Retired && !it.abandoned && !m.isInitializer(s) {
			it.standing, it.revivesAt = monitor.Available, off
			if m.inFallback() && slices.Contains(m.steady, s) {
				it.standing = monitor.Suspended
			}
		}
	}
	first := m.next(nobody)
	m.round.askedAt, m.round.open, m.rejectedUntil = never, first != nobody, window{}
	switch {
	case first == nobody:
	case m.turn.source == nobody, first != primary && over(m.sources[first].heldUntil):
		if m.state == flagpipe.Off {
			m.state = flagpipe.Interrupted
		}
		m.choose(first)
	default:
		m.carrySilence()
		m.detach()
		m.turn.startAt = window{}
	}
}
