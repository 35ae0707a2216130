package modeltest

import (
	"slices"

	"github.com/flagpipe/flagpipe"
)

// A situation is one that the schedules must reach for a pass to mean anything.
type situation string

const (
	attemptMade    situation = "attempts"
	changeSetTaken situation = "change sets applied"
	failedOver     situation = "failovers"
	fellBack       situation = "fallbacks"
	recovered      situation = "recoveries"
	tiedResult     situation = "results sent when a timer or the stop could be due"
	racedStop      situation = "stops in the same instant as a result"
	outstayed      situation = "attempts that outstayed their cancellation by 5 s or more"
	mergedUpdates  situation = "watchers that had updates merged"
	refreshDone    situation = "calls of Refresh that succeeded"
	drilled        situation = "calls of FallBack"
	overrodeCached situation = "overrides set beside a cache"
	ranOut         situation = "runs that ended in ErrExhausted"
	converged      situation = "runs that converged"
)

var situations = []situation{
	attemptMade, changeSetTaken, failedOver, fellBack, recovered, tiedResult, racedStop, outstayed, mergedUpdates,
	refreshDone, drilled, overrodeCached, ranOut, converged,
}

type tally map[situation]int64

func (seen tally) add(s schedule, t *trace) {
	for _, in := range t.instants {
		for _, e := range in.events {
			seen.count(attemptMade, e.kind == started)
			seen.count(refreshDone, e.kind == refreshed && !e.failed)
			seen.count(drilled, e.act.Kind == drill)
			seen.count(overrodeCached, e.act.Items != 0 && e.act.Kind == override && s.Config.Cached)
			seen.count(outstayed, e.kind == cancelled && s.Scripts[e.attempt].Linger >= abandonAfter)
		}
		seen.count(racedStop, in.stopped && slices.ContainsFunc(in.events, func(e event) bool { return e.kind == sent }))
	}
	for _, w := range t.watchers {
		seen.count(mergedUpdates, w.missedSomeOf(t.prompt))
	}
	last := t.instants[len(t.instants)-1].view
	seen[changeSetTaken] += last.status.Counts.ChangeSets
	seen[failedOver] += last.status.Counts.Failovers
	seen[fellBack] += last.status.Counts.Fallbacks
	seen[recovered] += last.status.Counts.Recoveries
	seen.count(ranOut, last.run == exhausted)
	seen.count(converged, t.calm != nil && t.calm.status.State == flagpipe.Valid && t.calm.status.Source != "")
}

func (seen tally) count(s situation, happened bool) {
	if happened {
		seen[s]++
	}
}
