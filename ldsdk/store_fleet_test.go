package ldsdk_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoreimpl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

const fleetKeys = 6

// A serverState is the version of each flag that the server has had since some time.
type serverState struct {
	versions map[string]int
	since    time.Time
}

// A laggard is a pod that is somewhere in the server's history.
type laggard struct {
	client
	source *pipelinetest.Script
	at     int
}

// A dating says how a pod's data gets its date.
type dating string

const (
	// A relay gives the last time that the state is known to have been current.
	trueDates dating = "true dates"
	// The others date a state when it arrives, up to maxLag late. Without revisions,
	// the promise needs restores and deletions to be some minutes apart, and to reach every pod.
	laggingFDv2 dating = "lagging FDv2"
	laggingFDv1 dating = "lagging FDv1"

	maxLag = 40 * time.Second
)

// A fleet is a server, and pods behind relays that share a store.
type fleet struct {
	t       *testing.T
	random  *rand.Rand
	db      *database
	history []serverState // changed under the database's lock
	pods    []*laggard
	dating  dating
}

// eachFleet runs a test on FLEET_SEEDS fleets, or on 20.
func eachFleet(t *testing.T, test func(*testing.T, *fleet)) {
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("FLEET_SEEDS"), "20"), 10, 64)
	require.NoError(t, err)
	for _, dating := range []dating{trueDates, laggingFDv2, laggingFDv1} {
		for seed := range seeds {
			t.Run(fmt.Sprint(dating, "/", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := &fleet{t: t, random: rand.New(rand.NewPCG(seed, 0)), db: newDatabase(), dating: dating}
					f.history = []serverState{{map[string]int{"0": 5, "1": 5, "2": 5, "3": 5}, time.Now()}}
					f.pods = []*laggard{f.startPod(0), f.startPod(0), f.startPod(0)}
					test(t, f)
				})
			})
		}
	}
}

// relayed is a state of the server, as a pod gets it.
func (f *fleet) relayed(at int) pipelinetest.Step {
	var flags []pipeline.Change
	for key, version := range f.history[at].versions {
		flags = append(flags, flag(key, version, version))
	}
	if f.dating != trueDates {
		set := &pipeline.ChangeSet{Intent: pipeline.Full, Changes: flags}
		if f.dating == laggingFDv2 {
			set.Provenance.Revision = at + 1
		}
		return pipelinetest.Send(pipeline.Result{Data: set})
	}
	if at == len(f.history)-1 {
		return asOf(time.Now(), flags...)
	}
	return asOf(f.history[at].since, flags...)
}

// withinLag moves a place in the history on to the first that a lagging link could still deliver.
func (f *fleet) withinLag(at int) int {
	for f.dating != trueDates && at < len(f.history)-1 && time.Since(f.history[at+1].since) > maxLag {
		at++
	}
	return at
}

func (f *fleet) startPod(at int) *laggard {
	at = f.withinLag(at)
	source := pipelinetest.NewScript("relay", f.relayed(at))
	return &laggard{start(f.t, f.db.behind(scripted(source, ""))), source, at}
}

// step lets one to four seconds pass, and then changes the server or a pod.
func (f *fleet) step() {
	time.Sleep(time.Second + time.Duration(f.random.IntN(3000))*time.Millisecond)
	i := f.random.IntN(len(f.pods))
	switch pod := f.pods[i]; f.random.IntN(12) {
	case 0, 1, 2, 3:
		f.changeServer()
	case 4, 5, 6, 7, 8:
		if at := f.withinLag(pod.at + f.random.IntN(len(f.history)-pod.at)); at > pod.at || at == len(f.history)-1 {
			pod.at = at
			pod.source.Add(f.relayed(at))
		}
	case 9:
		pod.source.Add(fault)
	case 10:
		require.NoError(f.t, pod.Close())
		f.pods[i] = f.startPod(f.random.IntN(len(f.history)))
	case 11:
		time.Sleep(time.Duration(f.random.IntN(300)) * time.Second)
	}
	synctest.Wait()
}

func (f *fleet) changeServer() {
	next, key := maps.Clone(f.history[len(f.history)-1].versions), strconv.Itoa(f.random.IntN(fleetKeys))
	kind := f.random.IntN(6)
	if kind <= 2 && f.dating == laggingFDv1 {
		time.Sleep(3 * time.Minute)
		defer f.catchUp()
	}
	switch kind {
	case 0, 1:
		delete(next, key)
	case 2:
		next = f.history[f.random.IntN(len(f.history))].versions // a restore
	default:
		next[key]++ // a flag that was deleted starts again at 1
	}
	f.db.mu.Lock()
	defer f.db.mu.Unlock()
	f.history = append(f.history, serverState{next, time.Now()})
}

// catchUp gives each pod in turn the server's data.
func (f *fleet) catchUp() {
	for _, pod := range f.pods {
		time.Sleep(maxLag / 4)
		pod.at = len(f.history) - 1
		pod.source.Add(f.relayed(pod.at))
	}
	time.Sleep(3 * time.Minute)
}

// requireServersData confirms the server's data to every pod, until the whole store has been compared.
func (f *fleet) requireServersData() {
	last := len(f.history) - 1
	for range 14 {
		for _, pod := range f.pods {
			pod.source.Add(f.relayed(last))
		}
		time.Sleep(time.Minute)
	}
	require.Equal(f.t, fmt.Sprint(f.history[last].versions), f.db.contents())
	require.True(f.t, f.db.IsInitialized())
	for _, pod := range f.pods {
		require.NoError(f.t, pod.storeError())
	}
}

// After every write, each item is as the server had it at the same point in its history
// as before, or at a later one.
func TestNoItemInASharedStoreGoesBack(t *testing.T) {
	eachFleet(t, func(t *testing.T, f *fleet) {
		var reached [fleetKeys]int
		synctest.Wait()
		f.db.mu.Lock()
		f.db.afterWrite = func() {
			for i, from := range reached {
				key, version := strconv.Itoa(i), 0
				if item := f.db.kinds[ldstoreimpl.Features()][key]; !item.Deleted {
					version = item.Version
				}
				ahead := slices.IndexFunc(f.history[from:], func(s serverState) bool { return s.versions[key] == version })
				if assert.NotEqual(t, -1, ahead, "flag %s went back to version %d", key, version) {
					reached[i] += ahead
				}
			}
		}
		f.db.mu.Unlock()

		for range 150 {
			f.step()
			f.db.set(faults{down: f.random.IntN(10) == 0})
		}
		f.db.set(faults{})
		f.requireServersData()
	})
}

// A store cannot be stopped from going back when it is emptied or restarts from a backup,
// or when a write that was held up lands. It must still end as the server has it.
func TestASharedStoreEndsUpWithTheServersData(t *testing.T) {
	eachFleet(t, func(_ *testing.T, f *fleet) {
		restore, hold, held := f.db.backup(), make(chan struct{}), 0
		for range 150 {
			f.step()
			if held += f.db.counted().held; held > 16 { // a pod with 32 calls out makes no more
				f.db.set(faults{})
				close(hold)
				hold, held = make(chan struct{}), 0
			}
			switch f.random.IntN(25) {
			case 0, 1, 2, 3:
				f.db.set(faults{down: f.random.IntN(4) == 0, latency: time.Duration(f.random.IntN(3)) * time.Second})
			case 4:
				f.db.set(faults{holdInits: hold, holdUpserts: hold})
			case 5:
				f.db.set(faults{dropsWrites: true})
			case 6:
				f.db.empty()
			case 7:
				restore()
				restore = f.db.backup()
			case 8:
				restore = f.db.backup()
			}
		}
		f.db.set(faults{})
		time.Sleep(10 * time.Minute) // longer than any call's time limit
		f.requireServersData()
		close(hold)
		f.requireServersData()
	})
}
