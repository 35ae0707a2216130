package flagpipe

import (
	"fmt"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A slot is a configured source and all that is known about it.
type slot struct {
	SourceStatus
	source    pipeline.Source
	notBefore time.Time // from RetryAfter; binds however the source is next chosen
	revivesAt time.Time // when a retired source is available again; zero for never
	abandoned bool      // its Run may still be under way, so it is retired for good
}

// A roster is the sources of one role, in order of preference.
type roster []*slot

func newRoster(role Role, sources []pipeline.Source) roster {
	r := make(roster, len(sources))
	for i, source := range sources {
		r[i] = &slot{source: source, SourceStatus: SourceStatus{Name: source.Name(), Role: role, Standing: Available}}
	}
	return r
}

// first returns the first available source, or nil.
func (r roster) first() *slot { return r.after(nil) }

// after returns the next available source, wrapping round to s itself, or nil.
func (r roster) after(s *slot) *slot {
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

func (r roster) nextRevival() (at time.Time) {
	for _, s := range r {
		at = earlier(at, s.revivesAt)
	}
	return at
}

// exhausted wraps the sources' last errors, on one line.
func (r roster) exhausted() error {
	err, separator := ErrExhausted, ":"
	for _, s := range r {
		if s.LastError != nil {
			err, separator = fmt.Errorf("%w%s %w", err, separator, s.LastError), ";"
		}
	}
	return err
}

// statuses returns known itself if it is still true, which it is for nearly
// every change set.
func (r roster) statuses(known []SourceStatus) []SourceStatus {
	if slices.EqualFunc(r, known, func(s *slot, k SourceStatus) bool { return s.same(k) }) {
		return known
	}
	statuses := make([]SourceStatus, len(r))
	for i, s := range r {
		statuses[i] = s.SourceStatus
	}
	return statuses
}
