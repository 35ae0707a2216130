package wire

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
)

var errCutOff = errors.New("the relay is cut off from its upstream: see the relay's own status")

// Upstream is what a flagpipe relay last said of its data. The zero value is for
// any other server, which vouches for what it sends.
type Upstream struct {
	IsRelay, CutOff bool
	// ConfirmedAt is by our clock, and zero for never.
	ConfirmedAt  time.Time
	ServerDigest string
}

// Hear takes a report that has just come. On one connection the time never falls, though
// the reports' journeys differ in length.
func (u *Upstream) Hear(r freshness.Report) {
	*u = Upstream{IsRelay: true, CutOff: r.CutOff, ConfirmedAt: deadline.Later(r.ConfirmedAt(time.Now()), u.ConfirmedAt), ServerDigest: r.ServerDigest}
}

// Describe says how the data of a result that is about to be sent was got: with which
// key, and from a relay how old it is.
func (s *Session) Describe(r *pipeline.Result, u Upstream) error {
	if r.Data == nil {
		return nil
	}
	if err := s.describeKey(r); err != nil {
		r.Data = nil
		return err
	}
	if !u.IsRelay {
		s.heldAt = time.Now()
		return nil
	}
	r.ConfirmedAt, r.Age, r.ServerDigest, s.heldAt = u.ConfirmedAt, -1, u.ServerDigest, deadline.Later(s.heldAt, u.ConfirmedAt)
	if !u.ConfirmedAt.IsZero() {
		r.Age = time.Since(u.ConfirmedAt)
	}
	if u.CutOff {
		r.CutOff = s.Explain(errCutOff)
	}
	return nil
}
