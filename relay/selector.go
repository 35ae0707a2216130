package relay

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/flagpipe/flagpipe/store"
)

// A selector names a state by its content, so that replicas and restarts agree
// on it. It is the digest of the data as served and, while overrides are in
// force, a dot and the digest of the data under them.
type selector string

func selectorOf(s *store.Snapshot) selector {
	if base := s.WithoutOverrides(); base != s {
		return selector(s.Digest() + "." + base.Digest())
	}
	return selector(s.Digest())
}

// basisOf returns the selector of the data that an FDv2 client holds. The Node
// SDK reconnects with the basis of its stream's first request, however much it
// has received since, so the id of the last event counts first.
func basisOf(r *http.Request) selector {
	return selector(cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("basis")))
}

var relaySelector = regexp.MustCompile(`^[0-9a-f]{32}(\.[0-9a-f]{32})?$`)

// fromRelay is false for the selector of a client that comes from another kind of server.
func (s selector) fromRelay() bool { return relaySelector.MatchString(string(s)) }

func (s selector) served() string {
	digest, _, _ := strings.Cut(string(s), ".")
	return digest
}

// upstream is the digest without overrides. It tells whether a client is ahead
// of this relay, even if another replica gave it other overrides.
func (s selector) upstream() string { return string(s[strings.IndexByte(string(s), '.')+1:]) }
