package pipelinetest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A Step is one thing that a [Script] does.
type Step struct {
	send  *pipeline.Result
	sleep time.Duration
	ends  bool
	err   error
}

// Send is the step that sends r.
func Send(r pipeline.Result) Step { return Step{send: &r} }

// Sleep is the step that waits for d.
func Sleep(d time.Duration) Step { return Step{sleep: d} }

// Return is the step that ends the attempt with err, which may be nil.
func Return(err error) Step { return Step{ends: true, err: err} }

// An Attempt is one call of a [Script]'s Run.
type Attempt struct {
	Selector pipeline.Selector // of the request
	Started  time.Time
	Ended    time.Time // zero while it runs
}

// A Script is a source that does as it is told, for tests of stages and of code
// that reads a pipeline. It takes its steps in order, carrying on from one
// attempt to the next, and blocks like a healthy source when it has none. A step
// that a cancellation cuts short is left for the next attempt. A Return is
// never cut short, so after a Send that ends the attempt put a Sleep before it.
//
// It works under [testing/synctest]. Its methods are safe for concurrent use.
type Script struct {
	name  string
	added chan struct{}

	mu       sync.Mutex
	steps    []Step
	attempts []Attempt
}

// NewScript returns a source that starts with the given steps.
func NewScript(name string, steps ...Step) *Script {
	return &Script{name: name, steps: slices.Clone(steps), added: make(chan struct{}, 1)}
}

// Add gives the script more steps.
func (s *Script) Add(steps ...Step) {
	s.locked(func() { s.steps = append(s.steps, steps...) })
	select {
	case s.added <- struct{}{}:
	default:
	}
}

// Attempts returns the attempts so far, in order.
func (s *Script) Attempts() (attempts []Attempt) {
	s.locked(func() { attempts = slices.Clone(s.attempts) })
	return attempts
}

// Name implements [pipeline.Source].
func (s *Script) Name() string { return s.name }

// Run implements [pipeline.Source].
func (s *Script) Run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	var attempt int
	s.locked(func() {
		attempt = len(s.attempts)
		s.attempts = append(s.attempts, Attempt{Selector: req.Selector, Started: time.Now()})
	})
	defer s.locked(func() { s.attempts[attempt].Ended = time.Now() })

	for {
		step, err := s.peek(ctx)
		if err == nil {
			err = step.take(ctx, out)
		}
		if err != nil {
			return err
		}
		s.locked(func() { s.steps = s.steps[1:] })
		if step.ends {
			return step.err
		}
	}
}

func (s *Script) peek(ctx context.Context) (Step, error) {
	for ctx.Err() == nil {
		var steps []Step
		s.locked(func() { steps = s.steps })
		if len(steps) > 0 {
			return steps[0], nil
		}
		select {
		case <-s.added:
		case <-ctx.Done():
		}
	}
	return Step{}, ctx.Err()
}

func (s *Script) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (step Step) take(ctx context.Context, out chan<- pipeline.Result) error {
	if step.send != nil {
		return pipeline.Send(ctx, out, *step.send)
	}
	if step.sleep > 0 {
		select {
		case <-time.After(step.sleep):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
