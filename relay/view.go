package relay

import (
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/store"
)

// A view is what requests are answered from. It never changes.
type view struct {
	state *state
	provenance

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
	return v.report().AppendComment(nil)
}

// A provenance says where one snapshot's data is from, and how current it is.
type provenance struct {
	environmentID string
	serverDigest  string // of the data without this relay's overrides or any other's
	confirmedAt   time.Time
	valid         bool
}

// provenanceOf needs a snapshot and a status that were published together.
func provenanceOf(snapshot *store.Snapshot, status flagpipe.Status) provenance {
	p := provenance{
		environmentID: status.EnvironmentID,
		serverDigest:  status.ServerDigest,
		confirmedAt:   status.ConfirmedAt,
		valid:         status.State == flagpipe.Valid,
	}
	if p.serverDigest == "" {
		p.serverDigest = snapshot.WithoutOverrides().Digest()
	}
	return p
}

func (p provenance) report() freshness.Report {
	r := freshness.Of(p.confirmedAt, p.valid)
	r.At, r.ServerDigest = p.confirmedAt, p.serverDigest
	return r
}

// describe sets the headers of a response that has the data.
func (p provenance) describe(header http.Header) {
	p.report().SetHeader(header)
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Content-Type-Options", "nosniff")
	if p.environmentID != "" {
		header.Set("X-LD-EnvID", p.environmentID)
	}
}

// holdsData reports whether a source or the cache has given the pipeline data.
// An empty environment counts, and overrides alone do not.
func holdsData(snapshot *store.Snapshot, status flagpipe.Status) bool {
	return status.Ready || !status.ConfirmedAt.IsZero() || snapshot.WithoutOverrides().Len() > 0
}
