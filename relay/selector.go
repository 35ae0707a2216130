package relay

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A name stands for a state's content, so that replicas and restarts agree on it. It is
// the digest of the pipeline's snapshot. If that is not the server's own data, as with
// overrides, a dot and the digest of the server's data follow.
type name string

func nameOf(s *store.Snapshot) name {
	if digest, server := s.Digest(), s.ServerDigest(); digest != server {
		return name(digest + "." + server)
	}
	return name(s.ServerDigest())
}

// with returns the name of the content as it is served with these raised items. Each
// replica raises versions by itself, and a change that suits its clients may not suit another's.
func (n name) with(raised []pipeline.Change) name {
	if len(raised) == 0 {
		return n
	}
	text := []byte(n)
	for _, c := range raised {
		text = fmt.Appendf(text, " %s %q %d", c.Kind, c.Key, c.Version)
	}
	sum := sha256.Sum256(text)
	return name(hex.EncodeToString(sum[:16]) + "." + n.serverDigest())
}

// serverDigest is empty for the selector of another kind of server.
func (n name) serverDigest() string { return freshness.DigestIn(string(n)) }

func (n name) hasOverrides() bool { return strings.Contains(string(n), ".") && n.serverDigest() != "" }

// A selector is a state's name, and then its record. An SDK keeps nothing else of
// where its data came from, so this is how any replica tells which of the two is behind.
// A relay of an earlier release gives the name alone.
type selector string

// recordFormat has the date, the revision, the time of the last lowering and the sum of the versions.
const recordFormat = "%d_%d_%d_%d"

func selectorOf(n name, s *store.Snapshot) selector {
	p := s.Provenance()
	record := fmt.Sprintf(recordFormat, millis(deadline.Later(p.ConfirmedAt, p.ReadAt)), p.Revision, millis(p.LoweredAt), s.WithoutOverrides().VersionSum())
	return selector(string(n) + "_" + record)
}

func (s selector) name() name {
	n, _, _ := strings.Cut(string(s), "_")
	return name(n)
}

// record reports false if the selector has none, or one from a clock that is wrong.
func (s selector) record() (r freshness.Report, ok bool) {
	var confirmed, lowered int64
	_, text, _ := strings.Cut(string(s), "_")
	_, err := fmt.Sscanf(text, recordFormat, &confirmed, &r.Revision, &lowered, &r.VersionSum)
	r.Trust, r.Digest = pipeline.Unconfirmed, s.name().serverDigest()
	if confirmed != 0 {
		r.Trust, r.ConfirmedAt = pipeline.Copied, time.UnixMilli(confirmed)
	}
	if lowered != 0 {
		r.LoweredAt = time.UnixMilli(lowered)
	}
	return r, err == nil && r.Digest != "" && time.Until(r.ConfirmedAt) <= pipeline.ClockAllowance
}

// ifDated is empty for an ETag or an event id that no relay has put a record in.
func (s selector) ifDated() selector {
	if _, dated := s.record(); dated {
		return s
	}
	return ""
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// A claim is what an FDv2 client says that it holds. If the two differ, either may
// be true. The Node SDK sends the basis of its stream's first request, however much
// it has applied since. The .NET SDK sends the id of an event that it failed to apply.
type claim struct{ basis, lastEventID selector }

func claimOf(r *http.Request) claim {
	return claim{basis: selector(r.URL.Query().Get("basis")), lastEventID: selector(r.Header.Get("Last-Event-ID"))}
}

// newest names the newest data that the client may hold. It is empty if there is none.
func (c claim) newest() selector { return cmp.Or(c.lastEventID, c.basis) }
