package ldsdk

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/ldsdk/internal/persist"
)

// Readiness answers 200 when the client most recently made from s has flags to
// evaluate, and 503 until then, with one line that says why. Unlike
// [health.Readiness], it counts a persistent store's flags and an offline client,
// and it may be mounted before the client is made.
//
// If maxAge is positive it also answers 503 while no source has confirmed the data
// within that time, as [health.Readiness] does. The age of a persistent store's
// flags is unknown, so they do not count then.
func (s *System) Readiness(maxAge time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch f := s.latest.Load(); {
		case f == nil:
			answer(w, http.StatusServiceUnavailable, "not ready: the client has not been made")
		case f.offline:
			answer(w, http.StatusOK, "ready: offline")
		case f.gate.isOpen():
			health.Readiness(f.composite, maxAge).ServeHTTP(w, r)
		case f.persistent == nil:
			answer(w, http.StatusServiceUnavailable, "not ready: "+string(f.composite.Status().State))
		default:
			f.answerFromStore(w, r, maxAge)
		}
	})
}

// answerFromStore is for a client that has a persistent store, and no data from a source.
func (f *feed) answerFromStore(w http.ResponseWriter, r *http.Request, maxAge time.Duration) {
	err := f.persistent.Probe()
	if errors.Is(err, persist.ErrEmpty) && f.composite.Status().Ready {
		f.gate.dismissStore()
	}
	switch {
	case !f.gate.readsStore():
		health.Readiness(f.composite, maxAge).ServeHTTP(w, r)
	case err != nil:
		answer(w, http.StatusServiceUnavailable, "not ready: "+err.Error())
	case maxAge > 0:
		answer(w, http.StatusServiceUnavailable, "stale: no source has confirmed the data")
	default:
		answer(w, http.StatusOK, "ready: from the persistent store")
	}
}

func answer(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_, _ = fmt.Fprintln(w, text) // fails only if the client has gone
}
