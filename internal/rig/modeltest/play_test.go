package modeltest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

// maxInstants is far more than any schedule needs.
const maxInstants = 20_000

// A player plays one schedule, in a synctest bubble. It judges nothing.
type player struct {
	schedule
	rules      *rules
	composite  *flagpipe.Composite
	server     *server
	began      time.Time
	cancel     context.CancelFunc
	attempts   atomic.Int64
	lastChange chan struct{} // closed when the server has changed for the last time
	stirred    chan struct{}
	trace      trace
	cachePath  string
	overrides  chan pipeline.Result
	// overridesRead holds back the sources and the stop, within the first instant. Until then
	// the loop shows no data, and the model has no rule for that race.
	overridesRead chan struct{}
	acted         int

	mu              sync.Mutex
	current         instant
	stopped, actDue bool
	run, waitReady  outcome
	lastApplied     tag
}

// play returns the trace of s. If s is Cached, cachePath holds the server's first version.
func play(s schedule, r *rules, cachePath string) (*trace, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	p := &player{
		schedule: s, rules: r, server: newServer(), began: time.Now(), cancel: cancel,
		lastChange: make(chan struct{}), stirred: make(chan struct{}, 1), run: blocked, waitReady: blocked,
		cachePath: cachePath, overrides: make(chan pipeline.Result, len(s.Acts)), overridesRead: make(chan struct{}),
	}
	var err error
	if p.composite, err = flagpipe.New(p.config()); err != nil {
		return nil, err
	}
	dismissWatchers := p.startWatchers()
	p.start(ctx)
	p.scheduleAct()
	p.observeUntilQuiet(ctx)

	// Data that is right only by luck, with no source at work, now goes stale.
	p.server.change([]edit{{Item: 0, Version: 9, Value: 9}})
	close(p.lastChange)
	if calm := p.observeUntilQuiet(ctx); ctx.Err() == nil {
		p.trace.calm = &calm
	}

	p.stop()
	p.observeUntilQuiet(ctx)
	dismissWatchers()
	p.trace.states = p.server.states
	return &p.trace, nil
}

func (p *player) config() flagpipe.Config {
	c := p.Config
	sources := make([]pipeline.Source, len(p.rules.names))
	for i := range sources {
		sources[i] = p.source(i)
	}
	cfg := flagpipe.Config{
		Initializers:  sources[:c.Initializers],
		Synchronizers: sources[c.Initializers:][:c.Synchronizers],
		FDv1:          sources[c.Initializers+c.Synchronizers:],
		Cache:         flagpipe.Cache{Path: p.cachePath},
		Overrides:     p.overrideSource(),
		Logger:        slog.New(slog.DiscardHandler),

		StartTimeout: c.StartTimeout, ReadyGrace: c.ReadyGrace, FailoverAfter: c.FailoverAfter, ReturnAfter: c.ReturnAfter,
		RetryRetiredAfter: c.RetryRetiredAfter, MinBackoff: c.MinBackoff, MaxBackoff: c.MaxBackoff, JitterSeed: p.Seed,
	}
	if c.Staged {
		cfg.Stages = []pipeline.Stage{hide, p.obey}
	}
	return cfg
}

func (p *player) start(ctx context.Context) {
	p.record(event{kind: called})
	go func() {
		err := p.composite.Run(ctx)
		p.note(func() { p.run = outcomeOf(err) })
	}()
	go func() {
		err := p.composite.WaitReady(context.WithoutCancel(ctx))
		p.note(func() { p.waitReady = outcomeOf(err) })
	}()
	if p.Stop.When == stopAfterRun {
		time.AfterFunc(p.length(p.Stop.Wait), p.stop)
	}
}

func (p *player) stop() {
	<-p.overridesRead
	p.note(func() {
		if !p.stopped {
			p.stopped, p.current.stopped = true, true
		}
	})
	p.cancel()
}

func (p *player) record(e event) {
	p.note(func() { p.current.events = append(p.current.events, e) })
}

// note makes a change under the lock, and has this instant observed.
func (p *player) note(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	select {
	case p.stirred <- struct{}{}:
	default:
	}
}

// observeUntilQuiet records instants until no timer can be left, and returns the last view.
func (p *player) observeUntilQuiet(ctx context.Context) (last view) {
	for quiet := false; !quiet; {
		select {
		case <-p.stirred:
		case <-time.After(2 * longestWait):
			quiet = true
		}
		last = p.observe()
		if p.takeActDue() {
			p.act(ctx)
			last = p.observe()
			p.scheduleAct()
		}
		if len(p.trace.instants) > maxInstants {
			p.trace.endless = true
			break
		}
	}
	return last
}

func (p *player) observe() view {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.stirred:
	default:
	}
	in := p.current
	in.at = time.Since(p.began)
	snapshot := p.composite.Snapshot()
	in.view = view{
		status: p.composite.Status(), recoversAt: never, run: p.run, waitReady: p.waitReady, lastApplied: p.lastApplied,
		data: dataOf(snapshot.WithoutOverrides()), served: dataOf(snapshot), cacheHasOverride: p.cacheHasOverride(),
	}
	if at := in.view.status.RecoversAt; !at.IsZero() {
		in.view.recoversAt = at.Sub(p.began)
	}
	p.trace.instants, p.current = append(p.trace.instants, in), instant{}
	return in.view
}

func (p *player) length(w wait) time.Duration {
	if at := p.composite.Status().RecoversAt; w.ToRecovery && !at.IsZero() {
		return min(time.Until(at)+w.For, longestWait)
	}
	return w.For
}

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, flagpipe.ErrExhausted):
		return exhausted
	default:
		return failed
	}
}
