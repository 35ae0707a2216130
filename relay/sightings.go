package relay

import (
	"strings"
	"sync"
	"time"
)

const (
	maxSightings = 10_000 // in each of two sets
	// retryWithin is how soon an SDK that was refused comes back.
	retryWithin = time.Minute
)

// A relay of an earlier release gives its clients a digest with no record. sightings has
// the time at which a client first brought each unknown one. That client's data is no newer
// than whatever the upstream confirms after that time.
//
// Forgetting a digest makes its client wait for one more confirmation. So that a
// flood of them cannot go on doing that, one full set is kept until its clients
// have had their confirmation, and time to come back.
type sightings struct {
	mu           sync.Mutex
	recent, kept map[string]time.Time
	keptAt       time.Time
	keptUntil    time.Time // zero until the upstream has confirmed since keptAt
}

// firstSeen returns when digest was first seen, which may be now.
func (s *sightings) firstSeen(digest string, confirmedAt time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.keptUntil.IsZero() && confirmedAt.After(s.keptAt) {
		s.keptUntil = now.Add(retryWithin)
	}
	if at, seen := s.kept[digest]; seen {
		return at
	}
	if at, seen := s.recent[digest]; seen {
		return at
	}
	if len(s.recent) >= maxSightings {
		if s.kept == nil || !s.keptUntil.IsZero() && now.After(s.keptUntil) {
			s.kept, s.keptAt, s.keptUntil = s.recent, now, time.Time{}
		}
		s.recent = nil
	}
	if s.recent == nil {
		s.recent = map[string]time.Time{}
	}
	s.recent[strings.Clone(digest)] = now // a copy, or it would keep its request in memory
	return now
}
