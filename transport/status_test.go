package transport_test

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

// eachKindInFakeTime is for tests whose server is in memory.
func eachKindInFakeTime(t *testing.T, test func(*testing.T, kind)) {
	eachKind(t, func(t *testing.T, k kind) { synctest.Test(t, func(t *testing.T) { test(t, k) }) })
}

func TestStatusCodes(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		for code, want := range map[int]struct{ terminal, retriedByAPoll bool }{
			204: {}, 400: {}, 408: {}, 429: {}, 500: {}, 501: {}, 503: {}, 505: {},
			502: {retriedByAPoll: true}, 504: {retriedByAPoll: true},
			401: {terminal: true}, 403: {terminal: true}, 404: {terminal: true}, 410: {terminal: true}, 499: {terminal: true},
		} {
			var requests atomic.Int32
			began := time.Now()
			err := k.start(t, inMemory(t, func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.WriteHeader(code)
			})).End()

			status, _ := errors.AsType[*transport.StatusError](err)
			require.Equal(t, &transport.StatusError{Code: code}, status)
			assert.Contains(t, err.Error(), ": check ")
			assert.Equal(t, want.terminal, pipeline.IsTerminal(err), code)
			assert.Zero(t, pipeline.RetryDelay(err), code)
			if want.retriedByAPoll && !k.streams {
				assert.EqualValues(t, 2, requests.Load(), code)
			} else {
				assert.EqualValues(t, 1, requests.Load(), code)
			}
			assert.LessOrEqual(t, time.Since(began), 200*time.Millisecond)
		}
	})
}

func TestRetryAfter(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for header, want := range map[string]time.Duration{
			"7": 7 * time.Second, "301": 5 * time.Minute, "99999999999999999999": 5 * time.Minute, "-1": 0, "soon": 0,
			date(time.Minute): time.Minute, date(time.Hour): 5 * time.Minute, date(-time.Hour): 0,
		} {
			began := time.Now()
			err := k.start(t, inMemory(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", header)
				w.WriteHeader(http.StatusServiceUnavailable)
			})).End()
			assert.Equal(t, want, pipeline.RetryDelay(err), header)
			assert.Zero(t, time.Since(began), "the wait is the loop's, and there is no quick retry")
		}
	})
}

func orderFallback(w http.ResponseWriter) {
	w.Header().Set("X-LD-FD-Fallback", "TRUE")
	w.Header().Set("X-LD-FD-Fallback-TTL", "500")
}

func TestAStalledBodyHoldsUpADirectiveForFiveSeconds(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		began := time.Now()
		a := k.start(t, inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			orderFallback(w)
			flush(w, k.head)
			<-r.Context().Done()
		}))
		a.Patience = time.Hour
		assert.NotNil(t, a.Next().Fallback)
		want := 5 * time.Second
		if k.name == "fdv1-poll" {
			want = time.Minute // every poll of a fallback may have the header, and its data is what matters
		}
		assert.Equal(t, want, time.Since(began))
	})
}

func TestNoResponseLosesItsDirective(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		status := func(code int) http.HandlerFunc {
			return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
		}
		for name, respond := range map[string]http.HandlerFunc{
			"data": k.ServeHTTP, "304": status(304), "401": status(401), "500": status(500), "503": status(503),
			"a page": func(w http.ResponseWriter, _ *http.Request) { flush(w, "<html>") },
			"a cut": func(w http.ResponseWriter, _ *http.Request) {
				flush(w, k.head)
				panic(http.ErrAbortHandler)
			},
			"a redirect": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/data", http.StatusFound) },
		} {
			var ordered atomic.Bool // only once, so that a retry would swallow it
			r := k.start(t, onLoopback(t, func(w http.ResponseWriter, r *http.Request) {
				if ordered.Swap(true) {
					k.ServeHTTP(w, r)
					return
				}
				orderFallback(w)
				respond(w, r)
			})).Next()
			assert.Equal(t, &pipeline.Directive{TTL: 500 * time.Second}, r.Fallback, name)
			good := name == "data" || name == "a redirect"
			assert.Equal(t, good, r.Data != nil, name)
			assert.Equal(t, good, r.Err == nil, "%s: %v", name, r.Err)
		}
	})
}
