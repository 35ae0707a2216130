package ldsdk

import (
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/internal/statuspage"
)

// Readiness is [health.Readiness] for the client most recently made from s. It also
// counts an offline client as ready, and may be mounted before the client is made.
func (s *System) Readiness(maxAge time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch f := s.latest.Load(); {
		case f == nil:
			statuspage.WriteText(w, http.StatusServiceUnavailable, "not ready: the client has not been made")
		case f.offline:
			statuspage.WriteText(w, http.StatusOK, "ready: offline")
		default:
			health.Readiness(f.composite, maxAge).ServeHTTP(w, r)
		}
	})
}
