package fleettest

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A fleet is an upstream, two replicas and perhaps a third behind them, pods that share
// a store, and an official client.
type fleet struct {
	t      *testing.T
	random *rand.Rand
	folder string
	story  []string

	upstream   *flagtest.Server
	staging    staging
	truth      *truth
	serial     int // of the last value given to a flag
	replicas   []*replica
	edgeReads  atomic.Int64 // the replica that the edge's new requests go to
	balancedAt time.Time    // when the balancer last moved anyone
	pods       []*pod
	podsUplink host
	database   *database
	official   official
}

// newFleet has a server with two flags, and no members yet.
func newFleet(t *testing.T, seed uint64, folder string) *fleet {
	f := &fleet{t: t, random: rand.New(rand.NewPCG(seed, 1)), folder: folder, upstream: flagtest.NewInMemoryServer(fleetKey)}
	f.truth = &truth{states: make([]state, 1), began: []time.Time{time.Now()}, broken: map[property]string{}}
	f.database = newDatabase(f.witness("the store", storeGoesForward))
	f.official.data, f.official.witness = &store.Snapshot{}, f.witness("the official client", officialsGoForward)
	f.setFlag(0)
	f.setFlag(1)
	return f
}

func (f *fleet) startReplicas(modes ...flagpipe.Mode) {
	f.startStaging()
	for i, mode := range modes {
		f.replicas = append(f.replicas, f.newReplica(i, mode))
		f.replicas[i].front.clock.set(pick(f, offsets...))
		f.tell("replica %d has a clock %v ahead", i, f.replicas[i].front.clock.get())
	}
	f.healAll()
	for i := range f.replicas {
		f.startReplica(i)
		synctest.Wait()
	}
}

func (f *fleet) stop() {
	f.official.disconnect()
	for _, p := range f.pods {
		p.stop()
	}
	for _, r := range f.replicas {
		r.stop()
		f.emptyDisk(r)
	}
	f.staging.stop()
	f.upstream.Close()
}

func (f *fleet) witness(name string, promise property) *witness {
	return &witness{truth: f.truth, name: name, promise: promise}
}

func (f *fleet) tell(format string, args ...any) {
	f.story = append(f.story, fmt.Sprintf("%10v  ", time.Since(f.truth.began[0]).Round(time.Second/10))+fmt.Sprintf(format, args...))
}

// logger shows a member's log when one schedule is replayed.
func (f *fleet) logger(name string) *slog.Logger {
	if *schedules > 1 {
		return quiet
	}
	return slog.New(slog.NewTextHandler(f.t.Output(), nil)).With("member", name)
}

// pass adds a little to d, so that nothing that the schedule does ties with a timer.
func (f *fleet) pass(d time.Duration) {
	time.Sleep(d + time.Duration(f.random.IntN(1e8)))
	synctest.Wait()
	f.readStream()
	for _, p := range f.pods {
		if v, hasFlags := p.evaluate(); hasFlags {
			p.evaluations.see(v)
			f.checkGrip(p, v)
		}
	}
}

func (f *fleet) uplinks() []*host {
	return []*host{&f.replicas[0].uplink, &f.replicas[1].uplink, &f.podsUplink}
}

func (f *fleet) healAll() {
	for _, h := range f.uplinks() {
		h.serve(f)
	}
}

func (f *fleet) state() state { return f.truth.states[len(f.truth.states)-1] }

// setFlag gives a flag a new value. One that was deleted starts again at version 1.
func (f *fleet) setFlag(i int) {
	next := f.state()
	f.serial++
	next[i] = setting{next[i].version + 1, f.serial}
	f.serve("a change", next)
}

// serve has the upstream take a new state, in one change set.
func (f *fleet) serve(why string, next state) {
	f.tell("%s: the server has %v", why, next)
	var changes []pipeline.Change
	var lowers, revives bool
	for i, was := range f.state() {
		is := next[i]
		lowers = lowers || is != was && is.version <= was.version
		revives = revives || is != was && was.value == absent
		if is != was && is.value == absent {
			changes = append(changes, pipeline.Delete(pipeline.KindFlag, flagKeys[i], was.version+1))
		} else if is != was {
			changes = append(changes, is.change(flagKeys[i]))
		}
	}
	f.truth.mu.Lock()
	f.truth.states, f.truth.began = append(f.truth.states, next), append(f.truth.began, time.Now())
	if lowers && slices.ContainsFunc(f.replicas, readsFDv1) {
		f.truth.blindSpots = append(f.truth.blindSpots, time.Now())
	}
	f.truth.mu.Unlock()
	f.upstream.Apply(changes...)
	if lowers || revives {
		f.resendOverFDv1()
	}
}

// resendOverFDv1 sends everything again, since an FDv1 client ignores a patch whose version does not rise.
func (f *fleet) resendOverFDv1() {
	all, req := httptest.NewRecorder(), httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, string(flagtest.FDv1Poll), http.NoBody)
	req.Header.Set("Authorization", fleetKey)
	f.upstream.ServeHTTP(all, req)
	f.upstream.Send(flagtest.FDv1Stream, "put", `{"path":"/","data":`+all.Body.String()+"}")
}

func readsFDv1(r *replica) bool { return r.mode == flagpipe.ModeFDv1 && r.peers != nil }
