package wire

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
)

var errCutOff = errors.New("the relay is cut off from its upstream: see the relay's own status")

// Upstream is what a flagpipe relay last said of its data. The zero value is for
// any other server, which vouches for what it sends.
type Upstream struct {
	freshness.Report
	heardAt time.Time
}

// UpstreamOf takes a report that has just come.
func UpstreamOf(report freshness.Report) Upstream { return Upstream{report, time.Now()} }

// Describe sets the age of a result's data, and whether the relay is cut off.
func (s *Session) Describe(r *pipeline.Result, u Upstream) {
	if r.Data == nil || u.heardAt.IsZero() {
		return
	}
	r.Age = u.Age
	if u.Age >= 0 {
		r.Age += time.Since(u.heardAt)
	}
	if u.CutOff {
		r.CutOff = s.Explain(errCutOff)
	}
}
