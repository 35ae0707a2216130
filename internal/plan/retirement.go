package plan

import (
	"slices"
	"time"
)

// The bounds of the wait before a retired source is tried again, with Config.RetryRetired.
const (
	firstRetryAfter = 5 * time.Minute
	lastRetryAfter  = time.Hour
)

func (p *Plan) retire(now time.Time, s *sourceState) {
	s.Standing = Retired
	switch {
	case s.Role == Initializer:
	case p.cfg.RetryRetiredAfter > 0:
		s.revivesAt = now.Add(p.cfg.RetryRetiredAfter)
	case p.cfg.RetryRetired:
		s.revivesAt = now.Add(p.lessUpToHalf(min(s.retirementWaits.NextBackOff(), lastRetryAfter)))
	}
}

func (p *Plan) revive(now time.Time, s *sourceState) {
	s.Standing, s.revivesAt = Available, time.Time{}
	if p.fallback.open() && slices.Contains(p.synchronizers, s) {
		s.Standing = Suspended
	}
	p.emit(Transition{Kind: SourceRevived, At: now, Source: s.Name})
}

// awaitedRevival is when a source will be available again, if that is worth waiting
// for. With no data, a slow retry is not: a wrong key or URL should fail at once.
func (p *Plan) awaitedRevival() time.Time {
	if p.cfg.RetryRetiredAfter == 0 && p.held == noData {
		return time.Time{}
	}
	return p.synchronizers.nextRevival()
}
