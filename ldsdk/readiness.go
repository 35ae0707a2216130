package ldsdk

import (
	"fmt"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe/health"
)

// Readiness is [health.Readiness] for the client most recently made from s. It also
// counts an offline client as ready, and may be mounted before the client is made.
func (s *System) Readiness(maxAge time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch f := s.latest.Load(); {
		case f == nil:
			answer(w, http.StatusServiceUnavailable, "not ready: the client has not been made")
		case f.offline:
			answer(w, http.StatusOK, "ready: offline")
		default:
			health.Readiness(f.composite, maxAge).ServeHTTP(w, r)
		}
	})
}

func answer(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_, _ = fmt.Fprintln(w, text) // fails only if the client has gone
}
