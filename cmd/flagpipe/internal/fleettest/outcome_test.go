package fleettest

import (
	"flag"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	schedules = flag.Uint64("schedules", 100, "how many schedules to play")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
)

type property string

const (
	podsGoForward      property = "no flag goes back in a running pod"
	replicasGoForward  property = "no flag goes back in a replica, or behind its peer at a restart"
	officialsGoForward property = "no flag goes back in an official client"
	storeGoesForward   property = "no flag goes back in the shared store"
	staysAtHome        property = "nobody serves another environment's flags"
	fleetConverges     property = "once the faults end, everyone has the server's data"
	overridesReach     property = "an override and its lifting reach every flagpipe that is served, in any outage"
	overridesHold      property = "only the operator lifts an override"
	// excused stands for any of the first four, where the promise ends.
	excused property = "excused"

	// convergesWithin allows two replicas and then a pod each to notice a dead stream, and the store to follow.
	convergesWithin = 15 * time.Minute
	maxFailures     = 3 // of each property, that are printed
)

// One thread is quicker here. It also spares the race detector of Go 1.26, which crashes
// if two threads run a bubble's timers at once.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(1000)
	m.Run()
}

func TestFlagsNeverGoBackwards(t *testing.T) {
	failures, folder := map[property]int{}, t.TempDir()
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, seed, folder)
			f.populate()
			f.play()
			f.stop()
			for p, how := range f.truth.verdict() {
				if failures[p]++; failures[p] <= maxFailures && (p != excused || testing.Verbose()) {
					t.Logf("seed %d breaks %q: %s\n%s", seed, p, how, strings.Join(f.story, "\n"))
				}
			}
		})
	}
	t.Logf("%d schedules went back where the promise ends", failures[excused])
	delete(failures, excused)
	assert.Empty(t, failures)
}
