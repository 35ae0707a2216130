package relay

import (
	"cmp"
	"net/http"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/store"
)

// A selector names a state by its content, so that replicas and restarts agree
// on it. It is the digest of the pipeline's snapshot, whatever stands in for items
// that cannot be parsed. If overrides are in force, here or in a relay upstream, a
// dot and the digest of the server's data follow.
type selector string

func selectorOf(s *store.Snapshot, serverDigest string) selector {
	if digest := s.Digest(); digest != serverDigest {
		return selector(digest + "." + serverDigest)
	}
	return selector(serverDigest)
}

// serverDigest tells whether a client is ahead of this relay, even if another replica
// gave it other overrides. It is empty for the selector of another kind of server.
func (s selector) serverDigest() string { return freshness.DigestIn(string(s)) }

// A claim is what an FDv2 client says that it holds. If the two differ, either may
// be true. The Node SDK sends the basis of its stream's first request, however much
// it has applied since. The .NET SDK sends the id of an event that it failed to apply.
type claim struct{ basis, lastEventID selector }

func claimOf(r *http.Request) claim {
	return claim{basis: selector(r.URL.Query().Get("basis")), lastEventID: selector(r.Header.Get("Last-Event-ID"))}
}

// newest names the newest data that the client may hold. It is empty if there is none.
func (c claim) newest() selector { return cmp.Or(c.lastEventID, c.basis) }
