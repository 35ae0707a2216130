package server

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// stragglerWait is how long a starting replica waits for one more environment to get its flags.
	stragglerWait = 2 * time.Second
	// judgeWait is how long overrides that wait for their environment's flags can still stop a rollout.
	judgeWait      = time.Minute
	startLookEvery = 100 * time.Millisecond
)

// readiness decides when a replica should get traffic. One with no flags never should: a rollout
// during an outage would otherwise replace every replica that has them. But one environment that is
// refused or slow must not keep the others out of service, so the wait for it is short.
// Overrides that may lack a kill switch are a mistake in the configuration, at which a rollout must stop.
type readiness struct {
	waitedEnough atomic.Bool
	// settled stays true. Otherwise a mistake in an environment that comes later would take every replica out of service at once.
	settled atomic.Bool
}

func (r *readiness) ready(envs []*servedEnv, startedAt time.Time) bool {
	switch {
	case !slices.ContainsFunc(envs, (*servedEnv).hasData):
		return false
	case r.settled.Load():
		return true
	case slices.ContainsFunc(envs, (*servedEnv).lacksOverrides), !r.waitedEnough.Load() && countStarting(envs) > 0:
		return false
	}
	if !slices.ContainsFunc(envs, (*servedEnv).overridesWait) || time.Since(startedAt) > judgeWait {
		r.settled.Store(true)
	}
	return true
}

// follow returns once the wait is over, or ctx has ended.
func (r *readiness) follow(ctx context.Context, envs []*servedEnv) {
	ticker := time.NewTicker(startLookEvery)
	defer ticker.Stop()
	starting, progressAt := len(envs), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now, anyData := countStarting(envs), slices.ContainsFunc(envs, (*servedEnv).hasData)
		if now < starting || !anyData {
			starting, progressAt = now, time.Now()
		}
		if anyData && (now == 0 || time.Since(progressAt) >= stragglerWait) {
			r.waitedEnough.Store(true)
			return
		}
	}
}

func countStarting(envs []*servedEnv) (n int) {
	for _, e := range envs {
		if !e.hasData() && !refused(e.feed.Composite.Status()) {
			n++
		}
	}
	return n
}

// hasData is false again once the environment drains.
func (e *servedEnv) hasData() bool { return e.relay.Stats().Ready }

func (e *servedEnv) lacksOverrides() bool {
	o := e.feed.Composite.Status().Overrides
	return o.Missing || o.Incomplete
}

func (e *servedEnv) overridesWait() bool { return len(e.feed.Composite.Status().Overrides.Waiting) > 0 }

func (e *servedEnv) isReady() bool { return e.hasData() && !e.lacksOverrides() }

func (e *servedEnv) whyNotReady() string {
	status := e.feed.Composite.Status()
	switch o := status.Overrides; {
	case o.Missing && o.LastError != nil:
		return fmt.Sprintf("the overrides cannot be read, and no set is kept: %q", o.LastError)
	case o.Incomplete:
		return fmt.Sprintf("the overrides have a mistake, and no set is kept: %q", o.LastError)
	default:
		return string(status.State)
	}
}
