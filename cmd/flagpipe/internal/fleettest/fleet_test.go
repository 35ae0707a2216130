package fleettest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

var (
	schedules = flag.Uint64("schedules", 100, "how many schedules to play")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
)

type property string

const (
	podsGoForward     property = "no flag goes back in a running pod"
	replicasGoForward property = "no flag goes back in a replica, or behind its peer at a restart"
	storeGoesForward  property = "no flag goes back in the shared store"
	fleetConverges    property = "once the faults end, everyone has the server's data"

	// convergesWithin allows a replica and then a pod each to notice a dead stream, and the store to follow.
	convergesWithin = 15 * time.Minute
	actsPerSchedule = 16
	maxFailures     = 3 // of each property, that are printed
)

func TestFlagsNeverGoBackwards(t *testing.T) {
	failures, folder := map[property]int{}, t.TempDir()
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		synctest.Test(t, func(t *testing.T) {
			f := startFleet(t, seed, folder)
			f.play()
			f.stop()
			for p, how := range f.truth.verdict() {
				if failures[p]++; failures[p] <= maxFailures {
					t.Logf("seed %d breaks %q: %s\n%s", seed, p, how, strings.Join(f.story, "\n"))
				}
			}
		})
	}
	assert.Empty(t, failures)
}

// A fleet is an upstream, two replicas, and pods that share a store.
type fleet struct {
	t      *testing.T
	random *rand.Rand
	folder string
	began  time.Time
	story  []string

	upstream   *flagtest.Server
	truth      *truth
	serial     int // of the last value given to a flag
	replicas   [2]*replica
	pods       [2]*pod
	podsUplink host
	database   *database
}

func startFleet(t *testing.T, seed uint64, folder string) *fleet {
	f := &fleet{t: t, random: rand.New(rand.NewPCG(seed, 1)), folder: folder, began: time.Now(), upstream: flagtest.NewInMemoryServer(fleetKey)}
	f.truth = &truth{states: make([][len(flagKeys)]setting, 1), broken: map[property]string{}}
	f.database = newDatabase(f.witness("the store", storeGoesForward))
	f.setFlag(0)
	f.setFlag(1)
	for i := range f.replicas {
		r := &replica{override: -1}
		r.peerPort, f.replicas[i] = testkit.ServeInMemory(t, &r.front), r
	}
	f.healAll()
	for i := range f.replicas {
		f.startReplica(i, true)
	}
	synctest.Wait()
	modes := []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeDefault, flagpipe.ModeStreaming, flagpipe.ModePolling, flagpipe.ModeFDv1}
	for i := range f.pods {
		f.pods[i] = &pod{mode: modes[f.random.IntN(len(modes))], pollsUpstream: f.random.IntN(4) == 0}
		f.pods[i].replica.Store(int64(i))
		f.tell("pod %d is in mode %s; it polls the upstream: %v", i, f.pods[i].mode, f.pods[i].pollsUpstream)
		f.startPod(i)
	}
	return f
}

func (f *fleet) witness(name string, promise property) *witness {
	return &witness{truth: f.truth, name: name, promise: promise}
}

func (f *fleet) tell(format string, args ...any) {
	f.story = append(f.story, fmt.Sprintf("%8v  ", time.Since(f.began).Round(time.Second))+fmt.Sprintf(format, args...))
}

func (f *fleet) stop() {
	for _, p := range f.pods {
		p.stop()
	}
	for i, r := range f.replicas {
		r.stop()
		require.NoError(f.t, os.RemoveAll(f.cachePath(i)))
	}
	f.upstream.Close()
}

func (f *fleet) play() {
	pauses := []time.Duration{time.Second, time.Second, 7 * time.Second, 7 * time.Second, 40 * time.Second, 150 * time.Second}
	for range actsPerSchedule {
		f.pass(pauses[f.random.IntN(len(pauses))])
		f.act()
	}
	f.pass(time.Second)
	f.tell("the faults end")
	f.healAll()
	for i, r := range f.replicas {
		if r.override = -1; r.flags == nil {
			f.restartReplica(i)
		} else {
			r.sendOverrides()
		}
	}
	for began := time.Now(); ; {
		f.pass(30 * time.Second)
		if laggard := f.laggard(); laggard == "" {
			return
		} else if time.Since(began) > convergesWithin {
			f.truth.mu.Lock()
			defer f.truth.mu.Unlock()
			f.truth.breaks(fleetConverges, laggard)
			return
		}
	}
}

// pass adds a little to d, so that nothing that the schedule does ties with a timer.
func (f *fleet) pass(d time.Duration) {
	time.Sleep(d + time.Duration(f.random.IntN(1e8)))
	synctest.Wait()
	for _, p := range f.pods {
		if v, hasFlags := p.evaluate(); hasFlags {
			p.evaluations.see(v)
		}
	}
}

// laggard names someone who lacks the server's data, or does not say that it is Valid.
func (f *fleet) laggard() string {
	want, held := f.truth.latest(), map[string]values{"the store": f.database.values()}
	statuses := map[string]flagpipe.Status{}
	for i, r := range f.replicas {
		name := fmt.Sprint("replica ", i)
		held[name], statuses[name] = valuesOf(r.flags.Snapshot()), r.flags.Status()
	}
	for i, p := range f.pods {
		name := fmt.Sprint("pod ", i)
		held[name], _ = p.evaluate()
		statuses[name] = p.flags.Status()
	}
	for name, v := range held {
		if status, hasStatus := statuses[name]; v != want || hasStatus && status.State != flagpipe.Valid {
			return fmt.Sprintf("%s has %v, and the server %v; %s %v", name, v, want, status.State, status.LastError)
		}
	}
	return ""
}

// act does one thing at random.
func (f *fleet) act() {
	which, flag := f.random.IntN(2), f.random.IntN(len(flagKeys))
	r, state := f.replicas[which], f.truth.states[len(f.truth.states)-1]
	switch f.random.IntN(16) {
	case 0, 1, 2:
		f.setFlag(flag)
	case 3:
		state[flag] = setting{}
		f.serve("a deletion", state)
	case 4:
		f.serve("a restore", f.truth.states[f.random.IntN(len(f.truth.states))])
	case 5, 6:
		silently := f.random.IntN(2) == 0
		f.tell("replica %d loses the upstream; silently: %v", which, silently)
		r.uplink.serve(nil)
		r.uplink.sever(silently)
	case 7:
		f.tell("the upstream refuses new connections")
		for _, h := range f.uplinks() {
			h.serve(nil)
		}
	case 8:
		f.tell("replica %d and the pods may reach the upstream", which)
		r.uplink.serve(f.upstream)
		f.podsUplink.serve(f.upstream)
	case 9:
		f.restartReplica(which)
	case 10:
		f.tell("replica %d stops", which)
		r.stop()
	case 11, 12, 13:
		to := 1 - f.pods[which].replica.Load()
		f.tell("the balancer moves pod %d to replica %d, and breaks the other's streams", which, to)
		f.pods[which].replica.Store(to)
		f.replicas[1-to].front.sever(false)
	case 14:
		r.override = f.random.IntN(len(flagKeys)+1) - 1
		f.tell("replica %d overrides flag number %d", which, r.override)
		r.sendOverrides()
	case 15:
		f.tell("pod %d restarts", which)
		f.pods[which].stop()
		f.startPod(which)
	}
}

func (f *fleet) restartReplica(i int) {
	emptyDisk := f.random.IntN(2) == 0
	f.tell("replica %d restarts; with an empty disk: %v", i, emptyDisk)
	f.replicas[i].stop()
	f.startReplica(i, emptyDisk)
	synctest.Wait()
}

func (f *fleet) uplinks() []*host {
	return []*host{&f.replicas[0].uplink, &f.replicas[1].uplink, &f.podsUplink}
}

func (f *fleet) healAll() {
	for _, h := range f.uplinks() {
		h.serve(f.upstream)
	}
}

// setFlag gives a flag a new value. One that was deleted starts again at version 1.
func (f *fleet) setFlag(i int) {
	state := f.truth.states[len(f.truth.states)-1]
	f.serial++
	state[i] = setting{state[i].version + 1, f.serial}
	f.serve("a change", state)
}

// serve has the upstream take a new state, in one change set.
func (f *fleet) serve(why string, state [len(flagKeys)]setting) {
	f.tell("%s: the server has %v", why, state)
	var changes []pipeline.Change
	for i, was := range f.truth.states[len(f.truth.states)-1] {
		if is := state[i]; is != was && is.value == absent {
			changes = append(changes, pipeline.Delete(pipeline.KindFlag, flagKeys[i], was.version+1))
		} else if is != was {
			changes = append(changes, is.change(flagKeys[i]))
		}
	}
	f.truth.mu.Lock()
	f.truth.states = append(f.truth.states, state)
	f.truth.mu.Unlock()
	f.upstream.Apply(changes...)
}
