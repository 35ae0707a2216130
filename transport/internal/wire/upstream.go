package wire

import (
	"cmp"
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
)

var errCutOff = errors.New("the relay is cut off from its upstream: see the relay's own status")

// Upstream is what a server has last said of its data.
type Upstream struct {
	// IsRelay means that it is a flagpipe relay. Any other server vouches for what it sends.
	IsRelay bool
	freshness.Report
}

// Hear takes a relay's report. On one connection the time never falls, though the
// reports' journeys differ in length.
func (s *Session) Hear(u *Upstream, r freshness.Report) {
	r.ConfirmedAt = deadline.Later(r.ConfirmedAt, u.ConfirmedAt)
	if r.Environment == "" { // a relay of an earlier release names it only in the response's header
		r.Environment, r.Verified = u.Environment, u.Verified
	} else if r.Environment != u.Environment {
		r.Environment = s.Quote(r.Environment)
	}
	*u = Upstream{IsRelay: true, Report: r}
}

// Describe gives a result that is about to be sent its record, and the key that fetched it.
func (s *Session) Describe(r *pipeline.Result, u Upstream) error {
	if r.Data == nil {
		return nil
	}
	if err := s.describeKey(r); err != nil {
		r.Data = nil
		return err
	}
	r.Data.Provenance, s.heldEnvironment = u.Provenance, cmp.Or(u.Environment, s.heldEnvironment)
	if u.Verified {
		r.EnvironmentID = u.Environment
	}
	if !u.IsRelay {
		r.Data.Provenance.Filter, r.Data.Provenance.Revision, s.heldAt = s.target.filter, r.Data.Selector.Version, time.Now()
		return nil
	}
	r.ConfirmedAt, s.heldAt = u.ConfirmedAt, deadline.Later(s.heldAt, u.ConfirmedAt)
	if u.CutOff {
		r.CutOff = s.Explain(errCutOff)
	}
	return nil
}
