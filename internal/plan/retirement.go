package plan

import (
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/monitor"
)

// The bounds of the wait before a retired source is tried again, with Config.RetryRetired.
const (
	firstRetryAfter = 5 * time.Minute
	lastRetryAfter  = time.Hour
)

func (p *Plan) retire(now time.Time, s *sourceState) {
	s.Standing = monitor.Retired
	switch {
	case s.Role == monitor.Initializer: // it never runs again
	case p.cfg.RetryRetiredAfter > 0:
		s.revivesAt = now.Add(p.cfg.RetryRetiredAfter)
	case p.cfg.RetryRetired:
		s.revivesAt = now.Add(p.lessUpToHalf(min(s.retirementWaits.NextBackOff(), lastRetryAfter)))
	}
}

// revive ends the retirement of s.
func (p *Plan) revive(now time.Time, s *sourceState) {
	s.Standing, s.revivesAt = monitor.Available, time.Time{}
	if p.fallback.active() && slices.Contains(p.synchronizers, s) {
		s.Standing = monitor.Suspended
	}
	p.emit(Transition{Kind: monitor.SourceRevived, At: now, Source: s.Name})
}

// awaitedRevival is when a retired synchronizer will be available again, or zero if Run
// should not wait for that. With no data, Run waits only if RetryRetiredAfter is set,
// so that a wrong key or URL fails at once.
func (p *Plan) awaitedRevival() time.Time {
	if p.cfg.RetryRetiredAfter == 0 && p.data == noData {
		return time.Time{}
	}
	return p.synchronizers.nextRevival()
}
