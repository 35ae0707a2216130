package soak

import (
	"context"
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var duration = flag.Duration("soak", 0, "run the soak test, with faults for this long (20s or more)")

const (
	changeEvery = 100 * time.Millisecond
	// The longest wait on a dead connection is a poll's minute.
	convergeWithin = 90 * time.Second
)

var (
	// A running fleet always has some polls and cache writes under way, and
	// flagtest goes on recording the polls.
	runningSlack = usage{goroutines: 30, descriptors: 10, heap: 5 * mib}
	// The runtime keeps the records of finished goroutines, and TLS its tables.
	stoppedSlack = usage{heap: 4 * mib}
)

func TestSoak(t *testing.T) {
	if *duration <= 0 {
		t.Skip("it takes minutes; ask for it with -soak=3m")
	}
	seen := newTally()
	s := newServer(t, seen)
	paths := []*path{newPath(t, plainHTTP1, s), newPath(t, tlsHTTP1, s), newPath(t, tlsHTTP2, s)}
	go every(t.Context(), idleTimeout/3, s.beat)
	idle := measure(t)
	t.Log("before the fleet:", idle)

	f := startFleet(t, paths, seen)
	f.converge(t, s.generation)
	for range groups { // by the baseline, every stream is open and has changed every flag
		s.advance()
	}
	f.converge(t, s.generation)
	calm := measure(t)
	t.Log("running, before the faults:", calm)

	ctx, cancel := context.WithTimeout(t.Context(), *duration)
	defer cancel()
	var storm sync.WaitGroup
	storm.Go(func() { every(ctx, changeEvery, s.advance) })
	storm.Go(func() { injectFaults(ctx, s, paths) })
	storm.Wait()

	// One more change, which no pipeline on a dead connection can have.
	s.advance()
	t.Logf("converged on generation %d, %v after the faults", s.generation, f.converge(t, s.generation))
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, p := range paths {
			_, stillOpen, _ := p.deaths()
			assert.Zero(t, stillOpen, "dead connections that a pipeline keeps open on %s", p.protocol)
		}
	}, convergeWithin, 250*time.Millisecond)

	// What a Composite hoards is freed with it, so it shows only while the fleet runs.
	s.restart(t)
	s.advance()
	f.converge(t, s.generation)
	awaitReleased(t, calm.plus(runningSlack))
	histories := f.histories(t)
	t.Logf("the histories hold about %d MiB", histories.heap/mib)
	t.Log("running, after the faults:", awaitFreed(t, calm.plus(runningSlack).plus(histories)))

	f.stop()
	awaitReleased(t, idle) // first, since a restart would close the connections that leaked
	s.restart(t)
	t.Log("after the fleet:", awaitFreed(t, idle.plus(stoppedSlack)))

	for _, h := range happenings {
		t.Logf("%8d %s", seen.of(h), h)
		assert.Positive(t, seen.of(h), "there were no %s", h)
	}
	for _, p := range paths {
		n, _, longest := p.deaths()
		t.Logf("%8d silent deaths on %s, the slowest found in %v", n, p.protocol, longest.Round(100*time.Millisecond))
	}
}
