package testkit

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// Patience bounds a wait for something that should happen at once. Only a test
// that is failing waits this long.
const Patience = 30 * time.Second

// An Attempt is one call of a source's Run, with the test in the loop's place.
type Attempt struct {
	Logs Logs
	// Patience may be raised under synctest, to wait for a long timer.
	Patience time.Duration

	t        testing.TB
	cancel   context.CancelFunc
	out      chan pipeline.Result
	returned chan struct{}
	err      error
}

// Start runs source, from the selector with the given state, until the test ends.
func Start(t testing.TB, source pipeline.Source, basis string) *Attempt {
	ctx, cancel := context.WithCancel(t.Context())
	a := &Attempt{Patience: Patience, t: t, cancel: cancel, out: make(chan pipeline.Result), returned: make(chan struct{})}
	go func() {
		defer close(a.returned)
		a.err = source.Run(ctx, pipeline.Request{Selector: pipeline.Selector{State: basis}, Logger: a.Logs.Logger()}, a.out)
	}()
	t.Cleanup(a.Stop)
	return a
}

// Next returns the next result.
func (a *Attempt) Next() (r pipeline.Result) {
	a.t.Helper()
	select {
	case r = <-a.out:
	case <-a.returned:
		a.t.Fatalf("want a result, but Run returned %v", a.err)
	case <-time.After(a.Patience):
		a.t.Fatalf("no result within %v", a.Patience)
	}
	return r
}

// End returns Run's error. No result may come first.
func (a *Attempt) End() error {
	a.t.Helper()
	select {
	case r := <-a.out:
		a.t.Fatalf("want Run to return, but it sent %s (error %v, directive %v)", Describe(r.Data), r.Err, r.Fallback)
	case <-a.returned:
	case <-time.After(a.Patience):
		a.t.Fatalf("Run did not return within %v", a.Patience)
	}
	return a.err
}

// Quiet requires that nothing happens for d. It is for use under synctest.
func (a *Attempt) Quiet(d time.Duration) {
	a.t.Helper()
	select {
	case r := <-a.out:
		a.t.Fatalf("want quiet, but it sent %s (error %v, directive %v)", Describe(r.Data), r.Err, r.Fallback)
	case <-a.returned:
		a.t.Fatalf("want quiet, but Run returned %v", a.err)
	case <-time.After(d):
	}
}

// Stop cancels the attempt and waits for it.
func (a *Attempt) Stop() {
	a.cancel()
	<-a.returned
}

// Describe puts a change set on one line, such as "partial @s2 flag/a:2={} -flag/b:3".
func Describe(set *pipeline.ChangeSet) string {
	if set == nil {
		return "nothing"
	}
	text := set.Intent.String()
	if set.Selector.State != "" {
		text += " @" + set.Selector.State
	}
	for _, c := range set.Changes {
		if c.Deleted {
			text += fmt.Sprintf(" -%s/%s:%d", c.Kind, c.Key, c.Version)
		} else {
			text += fmt.Sprintf(" %s/%s:%d=%s", c.Kind, c.Key, c.Version, c.Object)
		}
	}
	return text
}

// Await polls until done, for what happens over real sockets.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
	}
}
