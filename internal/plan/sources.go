package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/monitor"
)

// A sourceState is all that is known about one configured source.
type sourceState struct {
	monitor.SourceStatus
	index         int
	retryAfterEnd time.Time // nothing starts the source sooner
	revivesAt     time.Time // when a retired source is available again; zero for never
	abandoned     bool      // its Run may still be running, so it is retired for good
	loggedError   string    // of a backup
	notFound      bool      // it is an FDv2 source, and a 404 retired it after its last attempt

	interval     time.Duration // between its polls; zero if it is not known to poll
	nextPollAt   time.Time     // only a fallback, a recovery or a refresh starts it sooner
	hasDelivered bool

	// These two double with each use, and start over when the source delivers.
	retirementWaits backoff.BackOff
	silenceLimit    time.Duration // how long an attempt may be silent, if no failover ends it

	// serverErrors counts its 5xx answers and broken transfers. It starts over when any
	// source delivers, or when this one goes without the selector.
	serverErrors int
}

// blockedUntil is the earliest that s may start, however it is chosen.
func (s *sourceState) blockedUntil() time.Time { return deadline.Later(s.retryAfterEnd, s.nextPollAt) }

// name is empty for a nil source.
func (s *sourceState) name() string {
	if s == nil {
		return ""
	}
	return s.Name
}

// A sourceList is the sources of one role, in order of preference.
type sourceList []*sourceState

// first returns the first available source, or nil.
func (l sourceList) first() *sourceState { return l.after(nil) }

// after returns the next available source, wrapping round to s itself, or nil.
func (l sourceList) after(s *sourceState) *sourceState {
	from := slices.Index(l, s) + 1
	for i := range l {
		if next := l[(from+i)%len(l)]; next.Standing == monitor.Available {
			return next
		}
	}
	return nil
}

func (l sourceList) countAvailable() (n int) {
	for _, s := range l {
		if s.Standing == monitor.Available {
			n++
		}
	}
	return n
}

// change moves every source with the standing from to the standing to, except abandoned ones.
func (l sourceList) change(from, to monitor.Standing) {
	for _, s := range l {
		if s.Standing == from && !s.abandoned {
			s.Standing, s.revivesAt = to, time.Time{}
		}
	}
}

// forgetIntervals lets each source poll at once.
func (l sourceList) forgetIntervals() {
	for _, s := range l {
		s.nextPollAt = time.Time{}
	}
}

func (l sourceList) nextRevival() (at time.Time) {
	for _, s := range l {
		at = deadline.Earliest(at, s.revivesAt)
	}
	return at
}

// exhaustedError wraps ErrExhausted and the live sources' last errors, on one line.
func (l sourceList) exhaustedError() error {
	err, separator := ErrExhausted, ":"
	for _, s := range l {
		if s.LastError != nil && s.Role != monitor.Backup {
			err, separator = fmt.Errorf("%w%s %w", err, separator, s.LastError), ";"
		}
	}
	return err
}
