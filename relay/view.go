package relay

import (
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/store"
)

// A view is what requests are answered from. It never changes.
type view struct {
	state  *state
	report freshness.Report
	// incomplete means that the overrides may lack one that other replicas serve.
	incomplete bool

	sharedComment []byte // the report as of commentAt
	commentAt     time.Time
}

// shareCommentFor is how long streams may send the same comment, whose age is then too low by as much.
const shareCommentFor = 250 * time.Millisecond

// comment returns the report as a stream sends it.
func (v *view) comment() []byte {
	if time.Since(v.commentAt) < shareCommentFor {
		return v.sharedComment
	}
	return v.report.AppendComment(nil)
}

// reportOf needs a snapshot and a status that were published together.
func reportOf(snapshot *store.Snapshot, status flagpipe.Status) freshness.Report {
	r := freshness.Report{Provenance: snapshot.Provenance(), CutOff: status.State != flagpipe.Valid}
	r.Digest = snapshot.ServerDigest()
	r.OverriddenAt = deadline.Later(status.Overrides.ChangedAt, snapshot.RelayOverrides().Provenance().OverriddenAt)
	return r
}

// describe sets the headers of a response that has the data.
func describe(header http.Header, r freshness.Report) {
	r.SetHeader(header)
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Content-Type-Options", "nosniff")
	if r.Environment != "" {
		header.Set("X-LD-EnvID", r.Environment)
	}
}

// holdsData reports whether a source or the cache has given the pipeline data.
// An empty environment counts, and overrides alone do not.
func holdsData(snapshot *store.Snapshot) bool { return snapshot.Provenance().Trust != 0 }
