package fleettest

import (
	"context"
	"fmt"
	"testing/synctest"
	"time"

	"github.com/flagpipe/flagpipe"
)

const actsPerSchedule = 16

var (
	pauses = []time.Duration{time.Second, time.Second, time.Second, 3 * time.Second, 7 * time.Second, 7 * time.Second, 40 * time.Second, 100 * time.Second}
	// A change crosses three links at most, which keeps it well inside pipeline.MaxLag.
	// A link that is any slower times out.
	lags = []time.Duration{0, 0, 2 * time.Second, 4 * time.Second, 7 * time.Second, 9 * time.Second}
	// Any two differ by pipeline.ClockAllowance at most.
	offsets = []time.Duration{0, 0, -2 * time.Second, time.Second, 3 * time.Second}
)

func pick[T any](f *fleet, choices ...T) T { return choices[f.random.IntN(len(choices))] }

func (f *fleet) oneIn(n int) bool { return f.random.IntN(n) == 0 }

// populate starts members of kinds that are picked at random.
func (f *fleet) populate() {
	const v2, v1 = flagpipe.ModeDefault, flagpipe.ModeFDv1
	anyMode := []flagpipe.Mode{v2, v2, flagpipe.ModeStreaming, flagpipe.ModePolling, v1}
	modes := pick(f, [][]flagpipe.Mode{{v2, v2}, {v2, v2}, {v2, v2}, {v1, v1}, {v1, v2}}...)
	if f.oneIn(3) {
		modes = append(modes, pick(f, anyMode...))
	}
	f.staging.isPeer, f.staging.isBackup = f.oneIn(6), f.oneIn(4)
	f.tell("the replicas' modes are %v; staging is a peer: %v, a backup: %v", modes, f.staging.isPeer, f.staging.isBackup)
	f.startReplicas(modes...)
	for _, r := range f.replicas {
		r.link.setLag(pick(f, lags...))
		r.peerLink.setLag(pick(f, 0, 0, 400*time.Millisecond))
		f.tell("%s lags by %v", r.name, time.Duration(r.link.lag.Load()))
	}
	for range 2 {
		p := f.addPod(pick(f, anyMode...), f.random.IntN(len(f.replicas)))
		p.pollsUpstream = p.mode != v1 && f.oneIn(4)
		p.clock.set(pick(f, offsets...))
		f.tell("%s is in mode %s, at replica %d, with a clock %v ahead; it polls the upstream: %v", p.name, p.mode, p.replica.Load(), p.clock.get(), p.pollsUpstream)
		f.startPod(p)
	}
}

func (f *fleet) play() {
	tempo := pick(f, pauses, pauses[:5]) // most faults of order need several acts within one lag
	for range actsPerSchedule {
		f.pass(pick(f, tempo...))
		if f.official.stream == nil || f.oneIn(2) {
			f.resume(pick(f, f.replicas...), f.oneIn(2))
		}
		f.act()
	}
	f.pass(time.Second)
	f.awaitOverrides()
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
			f.breaks(fleetConverges, laggard)
			return
		}
	}
}

// laggard names someone who lacks the server's data, or does not say that it is Valid.
func (f *fleet) laggard() string {
	want, held := f.truth.latest(), map[string]values{"the store": f.database.values()}
	statuses := map[string]flagpipe.Status{}
	for _, r := range f.replicas {
		held[r.name], statuses[r.name] = valuesOf(r.flags.Snapshot()), r.flags.Status()
	}
	for _, p := range f.pods {
		held[p.name], _ = p.evaluate()
		statuses[p.name] = p.flags.Status()
	}
	if valuesOf(f.official.data) != want {
		f.resume(pick(f, f.replicas...), false)
	}
	held["the official client"] = valuesOf(f.official.data)
	for name, v := range held {
		if status, hasStatus := statuses[name]; v != want || hasStatus && status.State != flagpipe.Valid {
			return fmt.Sprintf("%s has %v, and the server %v; %s %v", name, v, want, status.State, status.LastError)
		}
	}
	return ""
}

// act does one thing at random.
func (f *fleet) act() {
	which, flag := f.random.IntN(len(f.replicas)), f.random.IntN(len(flagKeys))
	r, upper, p := f.replicas[which], pick(f, f.replicas[:edge]...), pick(f, f.pods...)
	switch f.random.IntN(20) {
	case 0, 1, 2, 3:
		f.setFlag(flag)
	case 4:
		next := f.state()
		next[flag] = setting{}
		f.serve("a deletion", next)
	case 5:
		f.serve("a restore", pick(f, f.truth.states...))
	case 6, 7, 8:
		silently := f.oneIn(3)
		f.tell("%s loses the upstream; silently: %v", upper.name, silently)
		upper.cutOff(silently)
	case 9:
		f.tell("the upstream refuses new connections")
		for _, h := range f.uplinks() {
			h.serve(nil)
		}
	case 10:
		f.tell("%s and the pods may reach the upstream", upper.name)
		upper.uplink.serve(f)
		f.podsUplink.serve(f)
	case 11:
		f.restartReplica(which)
	case 12:
		f.tell("%s stops", r.name)
		r.stop()
	case 13, 14, 15:
		f.balance(p)
	case 16:
		r.override, r.editedAt = f.random.IntN(len(flagKeys)+1)-1, time.Now()
		f.tell("%s overrides flag number %d", r.name, r.override)
		r.sendOverrides()
	case 17:
		f.tell("%s restarts", p.name)
		p.stop()
		f.startPod(p)
	case 18:
		lag := pick(f, lags...)
		f.tell("%s and %s lag by %v", r.name, p.name, lag)
		r.link.setLag(lag)
		p.link.setLag(lag)
	case 19:
		f.rotateWrongly(upper)
	}
}

// balance moves a pod, or the edge, to another replica, and breaks the streams of the one that it leaves.
func (f *fleet) balance(p *pod) {
	name, at, choices := p.name, &p.replica, int64(len(f.replicas))
	if len(f.replicas) > edge && f.oneIn(3) {
		name, at, choices = f.replicas[edge].name, &f.edgeReads, edge
	}
	f.balancedAt = time.Now()
	from := at.Swap((at.Load() + 1 + f.random.Int64N(choices-1)) % choices)
	f.tell("the balancer moves %s from replica %d to %d", name, from, at.Load())
	f.replicas[from].front.sever(false)
}

// rotateWrongly gives a replica staging's key, once it has data by which to tell.
func (f *fleet) rotateWrongly(r *replica) {
	if !holdsData(r.flags) {
		return
	}
	f.tell("%s is given staging's key", r.name)
	r.wrongKey.Store(true)
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Millisecond)
	defer cancel()
	_ = r.flags.Refresh(ctx) // the attempt goes on
}

func (f *fleet) restartReplica(i int) {
	r, emptyDisk, offset := f.replicas[i], f.oneIn(2), pick(f, offsets...)
	f.tell("%s restarts, with a clock %v ahead; with an empty disk: %v", r.name, offset, emptyDisk)
	r.stop()
	if emptyDisk {
		f.emptyDisk(r)
	}
	f.move(r, offset)
	f.startReplica(i)
	synctest.Wait()
}
