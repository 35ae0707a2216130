package relay

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/store"
)

// A selector names a state by its content, so that replicas and restarts agree
// on it. It is the digest of the pipeline's snapshot. If overrides make that differ
// from the server's data, a dot and the digest of the server's data follow.
type selector string

func selectorOf(s *store.Snapshot, serverDigest string) selector {
	if digest := s.Digest(); digest != serverDigest {
		return selector(digest + "." + serverDigest)
	}
	return selector(serverDigest)
}

// basisOf returns the selector of the data that an FDv2 client holds. The Node
// SDK reconnects with the basis of its stream's first request, however much it
// has received since, so the id of the last event counts first.
func basisOf(r *http.Request) selector {
	return selector(cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("basis")))
}

func (s selector) served() string {
	digest, _, _ := strings.Cut(string(s), ".")
	return digest
}

// serverDigest tells whether a client is ahead of this relay, even if another replica
// gave it other overrides. It is empty for the selector of another kind of server.
func (s selector) serverDigest() string { return freshness.DigestIn(string(s)) }
