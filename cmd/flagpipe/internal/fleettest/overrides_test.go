package fleettest

import (
	"fmt"
	"time"
)

const (
	// settlesWithin is longer than any change is on its way.
	settlesWithin = time.Minute
	// reachesWithin allows the edge, and then a pod, each a longest backoff and a poll.
	reachesWithin = 5 * time.Minute
)

// A grip is an override that a pod has been seen to have from a replica.
type grip struct {
	replica *replica
	flag    int
}

func (f *fleet) breaks(p property, how string) {
	f.truth.mu.Lock()
	defer f.truth.mu.Unlock()
	f.truth.breaks(p, fmt.Sprintf("at %v %s", time.Since(f.truth.began[0]), how))
}

// checkGrip fails if a pod loses an override that its replica's operator has not touched.
func (f *fleet) checkGrip(p *pod, v values) {
	r := f.replicas[p.replica.Load()]
	now := grip{r, r.override}
	switch {
	case p.pollsUpstream || r.override < 0 || min(time.Since(r.editedAt), time.Since(f.balancedAt)) < settlesWithin:
		p.grip = grip{}
	case v[r.override] == overridden:
		p.grip = now
	case p.grip == now:
		f.breaks(overridesHold, fmt.Sprintf("%s lost the override of %s", p.name, r.name))
	default:
		p.grip = grip{}
	}
}

// awaitOverrides leaves every fault in place, and waits for each override and each lifting to arrive.
func (f *fleet) awaitOverrides() {
	for began := time.Now(); ; f.pass(20 * time.Second) {
		if unreached := f.unreached(); unreached == "" {
			return
		} else if time.Since(began) > reachesWithin {
			f.breaks(overridesReach, unreached)
			return
		}
	}
}

// unreached names someone who is served, and has other overrides than the replica that serves it.
func (f *fleet) unreached() string {
	differs := func(client values, own int, r *replica) bool {
		if !holdsData(r.flags) {
			return false
		}
		for i, value := range valuesOf(r.flags.Snapshot()) {
			if (client[i] == overridden) != (value == overridden || i == own) {
				return true
			}
		}
		return false
	}
	for i, r := range f.replicas {
		if !holdsData(r.flags) {
			continue
		}
		v := valuesOf(r.flags.Snapshot())
		if r.override >= 0 && v[r.override] != overridden || i == edge && differs(v, r.override, f.replicas[f.edgeReads.Load()]) {
			return fmt.Sprintf("%s has %v", r.name, v)
		}
	}
	for _, p := range f.pods {
		if v, _ := p.evaluate(); !p.pollsUpstream && differs(v, -1, f.replicas[p.replica.Load()]) {
			return fmt.Sprintf("%s has %v", p.name, v)
		}
	}
	return ""
}
