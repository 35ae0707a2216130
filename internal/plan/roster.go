package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/flagpipe/flagpipe/internal/deadline"
)

// A sourceState is all that is known about one configured source.
type sourceState struct {
	SourceStatus
	index     int
	notBefore time.Time // the end of its RetryAfter, which nothing cuts short
	revivesAt time.Time // when a retired source is available again; zero for never
	abandoned bool      // its Run may still be under way, so it is retired for good
	notFound  bool      // it is an FDv2 source, and its last attempt got a 404

	interval     time.Duration // between its polls; zero if it is not known to poll
	nextPollAt   time.Time     // like notBefore, but a fallback, a recovery or a refresh lifts it
	hasDelivered bool

	// Since it last delivered.
	retirementWaits backoff.BackOff
	allowance       time.Duration // how long an attempt may be silent, if no failover ends it
	// Since any source delivered, or it last went without the selector.
	serverErrors int
}

// heldUntil is the earliest that s may start, however it is chosen.
func (s *sourceState) heldUntil() time.Time { return deadline.Later(s.notBefore, s.nextPollAt) }

// name is empty for a nil source.
func (s *sourceState) name() string {
	if s == nil {
		return ""
	}
	return s.Name
}

// A roster is the sources of one role, in order of preference.
type roster []*sourceState

// first returns the first available source, or nil.
func (r roster) first() *sourceState { return r.after(nil) }

// after returns the next available source, wrapping round to s itself, or nil.
func (r roster) after(s *sourceState) *sourceState {
	from := slices.Index(r, s) + 1
	for i := range r {
		if next := r[(from+i)%len(r)]; next.Standing == Available {
			return next
		}
	}
	return nil
}

func (r roster) countAvailable() (n int) {
	for _, s := range r {
		if s.Standing == Available {
			n++
		}
	}
	return n
}

// change gives every source of one standing another.
func (r roster) change(from, to Standing) {
	for _, s := range r {
		if s.Standing == from && !s.abandoned {
			s.Standing, s.revivesAt = to, time.Time{}
		}
	}
}

// forgetIntervals lets each source poll at once.
func (r roster) forgetIntervals() {
	for _, s := range r {
		s.nextPollAt = time.Time{}
	}
}

func (r roster) nextRevival() (at time.Time) {
	for _, s := range r {
		at = deadline.Earliest(at, s.revivesAt)
	}
	return at
}

// exhausted wraps the sources' last errors, on one line.
func (r roster) exhausted() error {
	err, separator := ErrExhausted, ":"
	for _, s := range r {
		if s.LastError != nil && s.Role != Backup {
			err, separator = fmt.Errorf("%w%s %w", err, separator, s.LastError), ";"
		}
	}
	return err
}
