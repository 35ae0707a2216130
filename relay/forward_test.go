package relay_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/relay"
)

// forwardingTo starts a relay that has no flags yet, which events do not need.
func forwardingTo(t *testing.T, upstream http.HandlerFunc) *scripted {
	return startScripted(t, relay.Config{
		SDKKeys:         []string{"sdk-upstream", sdkKey},
		EventsURL:       testkit.PipeURL + "/prefix/",
		EventsTransport: testkit.ServeInMemory(t, upstream).Transport,
	})
}

func (r *replica) post(route string, body io.Reader, header ...string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, request(http.MethodPost, route, body, header...))
	return w
}

func TestEventsGoUpstreamWithTheUpstreamsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := make(chan string, 1)
		s := forwardingTo(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got <- fmt.Sprintln(r.URL.Path, r.Header["Authorization"], r.Header.Get("X-LaunchDarkly-Payload-ID"), string(body))
			w.Header().Set("X-LD-FD-Fallback", "true")
			w.Header().Set("Date", "Mon, 02 Jan 2006 15:04:05 GMT")
			w.WriteHeader(http.StatusAccepted)
			_, _ = io.WriteString(w, r.Header.Get("Authorization"))
		})
		w := s.post("/bulk", strings.NewReader("[1]"), "X-LaunchDarkly-Payload-ID", "p1")
		assert.Equal(t, "/prefix/bulk [sdk-upstream] p1 [1]\n", <-got)
		assert.Equal(t, http.StatusAccepted, w.Code)
		assert.Equal(t, http.Header{"Date": {"Mon, 02 Jan 2006 15:04:05 GMT"}}, w.Header())
		assert.Empty(t, w.Body.String())

		require.NoError(t, s.SetSDKKeys([]string{"sdk-rotated", sdkKey}))
		s.post("/diagnostic", strings.NewReader("{}"), "X-LaunchDarkly-Payload-ID", "p2")
		assert.Equal(t, "/prefix/diagnostic [sdk-rotated] p2 {}\n", <-got)
		assert.Zero(t, s.Stats().EventFailures)
	})
}

func TestNoAnswerUpstreamTurnsAnSDKsEventsOff(t *testing.T) {
	for upstream, want := range map[int]int{
		400: 400, 408: 408, 413: 413, 429: 429, 500: 500, 503: 503,
		401: 503, 403: 503, 404: 503, 405: 503, 451: 503, 307: 503,
	} {
		synctest.Test(t, func(t *testing.T) {
			s := forwardingTo(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(upstream) })
			assert.Equal(t, want, s.post("/bulk", strings.NewReader("[]")).Code, "for %d", upstream)
			assert.EqualValues(t, 1, s.Stats().EventFailures)
			assert.Len(t, s.logs.With(fmt.Sprint("the upstream answered ", upstream)), 1)
		})
	}
}

func TestAnUpstreamThatHangsOnEventsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := forwardingTo(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		began := time.Now()
		assert.Equal(t, http.StatusServiceUnavailable, s.post("/bulk", nil).Code)
		assert.Equal(t, 30*time.Second, time.Since(began))
	})
}

func TestEventsHaveASizeLimitAndNeedNoUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		forwarding := forwardingTo(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusAccepted)
		})
		tooLarge := strings.Repeat("x", 16<<20+1)
		for _, s := range []*scripted{forwarding, startScripted(t, relay.Config{})} {
			assert.Equal(t, http.StatusAccepted, s.post("/bulk", strings.NewReader(tooLarge[1:])).Code)
			declared := strings.NewReader(tooLarge)
			assert.Equal(t, http.StatusRequestEntityTooLarge, s.post("/bulk", declared).Code)
			assert.Equal(t, len(tooLarge), declared.Len(), "it is refused unread")
			chunked := io.MultiReader(strings.NewReader(tooLarge))
			assert.Equal(t, http.StatusRequestEntityTooLarge, s.post("/diagnostic", chunked).Code)
		}
	})
}
