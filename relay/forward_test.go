package relay_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/relay"
)

// forwardingTo starts a relay that has no flags yet, which events do not need.
func forwardingTo(t *testing.T, upstream http.HandlerFunc) *scripted {
	return forwardingOver(t, testkit.ServeInMemory(t, upstream).Transport)
}

func forwardingOver(t *testing.T, transport http.RoundTripper) *scripted {
	return startScripted(t, relay.Config{
		SDKKeys: []string{"sdk-upstream", sdkKey}, EventsURL: testkit.PipeURL + "/prefix/", EventsTransport: transport,
	})
}

// post returns once the relay has done all that it can without waiting.
func (r *replica) post(route string, body io.Reader, header ...string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, request(http.MethodPost, route, body, header...))
	synctest.Wait()
	return w
}

func (r *replica) postEmpty() int { return r.post("/bulk", strings.NewReader("[]")).Code }

// A journal collects what an events host's handlers saw.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal) take() (entries []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries, j.entries = j.entries, nil
	return entries
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func TestEventsGoUpstreamWithTheUpstreamsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got journal
		s := forwardingTo(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got.add(fmt.Sprintln(r.URL.Path, r.Header["Authorization"], r.Header["X-Launchdarkly-Payload-Id"], r.Header["Upgrade"], string(body)))
			w.Header().Set("X-LD-FD-Fallback", "true")
			w.Header().Set("Date", "Mon, 02 Jan 2006 15:04:05 GMT")
			w.WriteHeader(http.StatusAccepted)
		})
		w := s.post("/bulk", strings.NewReader("[1]"), "X-LaunchDarkly-Payload-ID", "p1", "Upgrade", "websocket")
		assert.Equal(t, []string{"/prefix/bulk [sdk-upstream] [p1] [] [1]\n"}, got.take())
		assert.Equal(t, http.StatusAccepted, w.Code)
		assert.Equal(t, http.Header{"Date": {time.Now().UTC().Format(http.TimeFormat)}}, w.Header())

		require.NoError(t, s.SetSDKKeys([]string{"sdk-rotated", sdkKey}))
		pass(10 * time.Second)
		w = s.post("/diagnostic", strings.NewReader("{}"), "X-LaunchDarkly-Payload-ID", "p2")
		assert.Equal(t, []string{"/prefix/diagnostic [sdk-rotated] [p2] [] {}\n"}, got.take())
		assert.Equal(t, http.Header{"Date": {"Mon, 02 Jan 2006 15:04:15 GMT"}}, w.Header(), "by the upstream's clock")
		assert.Equal(t, relay.Stats{}, s.Stats())
	})
}

func TestEventsGoOnWithTheKeyThatWorked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys journal
		s := forwardingTo(t, func(w http.ResponseWriter, r *http.Request) {
			key := r.Header.Get("Authorization")
			keys.add(key)
			if strings.Contains(key, "typo") {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		deliver := func(key string, refused error) {
			s.flags.Keyring().SetWorking(key, refused)
		}
		deliver("sdk-upstream", nil)
		for _, mistyped := range []string{"sdk-typo-1", "sdk-typo-2", "sdk-typo-3"} {
			require.NoError(t, s.SetSDKKeys([]string{mistyped, sdkKey}))
			s.postEmpty()
			assert.Equal(t, []string{mistyped, "sdk-upstream"}, keys.take())
		}
		assert.Equal(t, "401", s.poll("", "Authorization", "sdk-upstream"), "clients cannot use it")

		deliver("sdk-upstream", io.ErrUnexpectedEOF)
		s.postEmpty()
		assert.Equal(t, []string{"sdk-upstream"}, keys.take())

		require.NoError(t, s.SetSDKKeys([]string{"sdk-mended", sdkKey}))
		deliver("sdk-mended", nil)
		s.postEmpty()
		assert.Equal(t, []string{"sdk-mended"}, keys.take())
		assert.Zero(t, s.Stats().EventsDropped)
	})
}

func TestAPostIsRetriedForAsLongAsThatCanHelp(t *testing.T) {
	for code, retried := range map[int]bool{408: true, 429: true, 500: true, 503: true, 307: false, 400: false, 401: false, 404: false, 413: false} {
		for _, outage := range []time.Duration{10 * time.Second, time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				var tried, taken journal
				back := time.Now().Add(outage)
				s := forwardingTo(t, func(w http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					tried.add(r.Header.Get("X-LaunchDarkly-Payload-ID"))
					if time.Now().After(back) {
						taken.add(string(body))
						return
					}
					w.Header().Set("Location", "/elsewhere")
					w.WriteHeader(code)
				})
				assert.Equal(t, http.StatusAccepted, s.postEmpty(), "for %d", code)
				pass(outage + 45*time.Second)
				ids := tried.take()
				assert.Regexp(t, `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, strings.Join(slices.Compact(slices.Clone(ids)), " "))
				assert.Len(t, s.logs.With(fmt.Sprint("the upstream answered ", code)), 1)
				if retried {
					assert.Equal(t, []string{"[]"}, taken.take(), "for %d", code)
					assert.Equal(t, relay.Stats{}, s.Stats())
				} else {
					assert.Len(t, ids, 1, "for %d", code)
					assert.Equal(t, relay.Stats{EventFailures: 1, EventsDropped: 1}, s.Stats())
				}
			})
		}
	}
}

func TestPostsThatAlwaysFailHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Int64
		s := forwardingTo(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); body[0] == '!' {
				w.WriteHeader(http.StatusInternalServerError)
			} else {
				taken.Add(1)
			}
		})
		for _, start := range []string{"!", "!", "!", "!", "[", "["} {
			s.post("/bulk", strings.NewReader(start+strings.Repeat("x", 10<<20)))
		}
		assert.EqualValues(t, 2, taken.Load())
		assert.EqualValues(t, 2, s.Stats().EventsDropped)
		assert.Less(t, s.Stats().EventBytesQueued, int64(32<<20))
	})
}

func TestAStopRetriesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Hour)
		s := forwardingTo(t, func(w http.ResponseWriter, _ *http.Request) {
			if time.Now().Before(back) {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		for range 20 {
			s.postEmpty()
		}
		pass(time.Hour)
		s.stop()
		assert.Equal(t, relay.Stats{}, s.Stats())
	})
}

func TestAnEventsHostThatHangsHoldsNoClientAndFewConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int64
		s := forwardingTo(t, func(w http.ResponseWriter, r *http.Request) { requests.Add(1); hang(w, r) })
		began, body := time.Now(), strings.Repeat("x", 100_000)
		for range 400 {
			require.Equal(t, http.StatusAccepted, s.post("/bulk", strings.NewReader(body)).Code)
		}
		assert.Zero(t, time.Since(began))
		assert.EqualValues(t, 100, requests.Load())
		assert.InDelta(t, 32<<20-len(body), s.Stats().EventBytesQueued, float64(len(body)))
		dropped := s.Stats().EventsDropped
		assert.InDelta(t, 80, dropped, 5)

		pass(time.Hour)
		assert.Equal(t, dropped, s.Stats().EventsDropped, "the rest are still tried")
	})
}

func TestADrainAndTheEndOfRunFlushTheEvents(t *testing.T) {
	for _, stop := range []func(*scripted){func(s *scripted) { s.Drain(context.Background(), 0) }, func(s *scripted) { s.stop() }} {
		synctest.Test(t, func(t *testing.T) {
			var taken atomic.Int64
			s := forwardingTo(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second); taken.Add(1) })
			for range 150 {
				s.postEmpty()
			}
			stop(s)
			assert.EqualValues(t, 150, taken.Load())
			assert.Equal(t, relay.Stats{}, s.Stats())
		})
	}
}

func TestAnEventsHostThatHangsDelaysAStopByFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := forwardingTo(t, hang), time.Now()
		s.postEmpty()
		s.stop()
		assert.Equal(t, 5*time.Second, time.Since(began))
		assert.Equal(t, relay.Stats{EventsDropped: 1}, s.Stats())
		assert.Equal(t, http.StatusServiceUnavailable, s.postEmpty())
	})
}

// A lossyConn is a client's connection whose packets can be made to vanish.
type lossyConn struct {
	net.Conn
	openedAt time.Time
	diedAt   *atomic.Pointer[time.Time] // every connection opened before then is dead
}

func (c lossyConn) Write(b []byte) (int, error) {
	if at := c.diedAt.Load(); at != nil && c.openedAt.Before(*at) {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func TestNoEventsAreLostToAnHTTP2ConnectionThatDiesInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Int64
		var diedAt atomic.Pointer[time.Time]
		server := &http.Server{Protocols: &http.Protocols{}, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { taken.Add(1) })}
		server.Protocols.SetUnencryptedHTTP2(true)
		s := forwardingOver(t, testkit.ServeInMemoryWith(t, server, func(c net.Conn) net.Conn { return lossyConn{c, time.Now(), &diedAt} }).Transport)
		s.postEmpty()
		pass(time.Second)
		diedAt.Store(new(time.Now()))
		for range 39 {
			s.postEmpty()
			pass(time.Second)
		}
		assert.EqualValues(t, 40, taken.Load())
	})
}

func TestABusyConnectionIsRenewedInCaseTheNameHasMoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type openedAt struct{}
		var posts atomic.Int64
		server := &http.Server{
			Protocols: &http.Protocols{},
			ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
				return context.WithValue(ctx, openedAt{}, time.Now())
			},
			Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				posts.Add(1)
				assert.WithinDuration(t, r.Context().Value(openedAt{}).(time.Time), time.Now(), time.Minute)
				time.Sleep(3 * time.Second) // so that the connection is never idle
			}),
		}
		server.Protocols.SetUnencryptedHTTP2(true)
		s := forwardingOver(t, testkit.ServeInMemoryWith(t, server, func(c net.Conn) net.Conn { return c }).Transport)
		for range 150 {
			s.postEmpty()
			pass(time.Second)
		}
		assert.EqualValues(t, 150, posts.Load())
	})
}

func TestAPostThatIsTooLargeOrCutShortGets400(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		forwarding := forwardingTo(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
		tooLarge := strings.Repeat("x", 16<<20+1)
		for _, s := range []*scripted{forwarding, startScripted(t, relay.Config{})} {
			assert.Equal(t, http.StatusAccepted, s.post("/bulk", strings.NewReader(tooLarge[1:])).Code)
			declared := strings.NewReader(tooLarge)
			assert.Equal(t, http.StatusBadRequest, s.post("/bulk", declared).Code)
			assert.Equal(t, len(tooLarge), declared.Len(), "it is refused unread")
			chunked := io.MultiReader(strings.NewReader(tooLarge))
			assert.Equal(t, http.StatusBadRequest, s.post("/diagnostic", chunked).Code)
			assert.Equal(t, http.StatusBadRequest, s.post("/bulk", iotest.ErrReader(io.ErrUnexpectedEOF)).Code)
			assert.Equal(t, relay.Stats{EventsDropped: 2}, s.Stats())
		}
	})
}
