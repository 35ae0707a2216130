package relay_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
)

func TestOverridesAloneAreNotServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{})
		s.override(flag("a", 1, "forced"))
		pass(time.Minute)
		routes := slices.Concat(streamRoutes, pollRoutes)
		for _, route := range routes {
			w := s.get(route)
			assert.Equal(t, http.StatusServiceUnavailable, w.Code, route)
			assert.Equal(t, "1", w.Header().Get("Retry-After"), route)
			assert.Equal(t, "age=-1 cut-off", w.Header().Get("X-Flagpipe-Freshness"), route)
		}
		assert.Equal(t, relay.Stats{Refusals: relay.Refusals{NotReady: int64(len(routes))}}, s.Stats())
	})
}

func TestAnEmptyEnvironmentIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{})
		s.replace()
		assert.Equal(t, "full", s.poll(""))
		assert.Equal(t, "{}", s.get("/sdk/flags").Body.String())
	})
}

func TestEveryRouteNeedsTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		for _, key := range []string{"", "sdk-another-key", sdkKey + "x", sdkKey[:len(sdkKey)-1]} {
			for method, routes := range map[string][]string{http.MethodGet: slices.Concat(streamRoutes, pollRoutes), http.MethodPost: {"/bulk", "/diagnostic"}} {
				for _, route := range routes {
					w := httptest.NewRecorder()
					s.ServeHTTP(w, request(method, route, nil, "Authorization", key))
					assert.Equal(t, http.StatusUnauthorized, w.Code, "%s %s with %q", method, route, key)
					assert.Empty(t, w.Header().Get("X-LD-EnvID"))
				}
			}
		}
		assert.EqualValues(t, 36, s.Stats().Refusals.WrongKey)
		assert.Len(t, s.logs.With("the SDK key is wrong or missing"), 20, "the rate of lines is limited")
		assert.NotContains(t, s.logs.String(), "sdk-")
	})
}

func TestAHealthCheckOfAnUnknownPathIsNoWrongKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		for _, handler := range []http.Handler{s.Handler, &relay.Router{}} {
			for _, path := range []string{"/", "/healthz", "/sdk", "/bulk"} {
				w := httptest.NewRecorder()
				handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
				assert.Equal(t, http.StatusNotFound, w.Code, "%T %s", handler, path)
			}
		}
		assert.Zero(t, s.Stats().Refusals)
		assert.Empty(t, s.logs.With("refused"))
	})
}

func TestAKeyThatIsTakenOutLosesItsStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{SDKKeys: []string{"sdk-new", " sdk-old\r\n"}}, flag("a", 1, "x"))
		old, kept := s.tap("/all", "Authorization", "sdk-old"), s.tap("/sdk/stream", "Authorization", "sdk-new")
		for _, bad := range [][]string{nil, {"sdk-new", " "}, {"sdk\x00new"}} {
			require.Error(t, s.SetSDKKeys(bad))
		}
		synctest.Wait()
		assert.False(t, old.hasEnded())

		require.NoError(t, s.SetSDKKeys([]string{"sdk-newer", "sdk-new"}))
		synctest.Wait()
		assert.True(t, old.hasEnded())
		assert.False(t, kept.hasEnded())
		assert.Equal(t, "401", s.poll("", "Authorization", "sdk-old"))
		assert.Equal(t, "full", s.poll("", "Authorization", "sdk-newer"))
	})
}

func TestHeadSendsNoDataAndOpensNoStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"), segment("s", 1))
		for _, route := range slices.Concat(streamRoutes, pollRoutes) {
			w := httptest.NewRecorder()
			s.ServeHTTP(w, request(http.MethodHead, route, nil))
			assert.Equal(t, http.StatusOK, w.Code, route)
		}
		assert.Equal(t, relay.Stats{Ready: true}, s.Stats())
	})
}

func TestNewRefusesABadConfig(t *testing.T) {
	flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{pipelinetest.NewScript("upstream")}})
	require.NoError(t, err)
	keys := []string{sdkKey}
	for want, cfg := range map[string]relay.Config{
		"relay: there is no SDK key for clients to use":                              {},
		"relay: SDK key 2 is empty, or has a character that no key has":              {SDKKeys: []string{sdkKey, "sdk-\u200b1"}},
		"relay: HeartbeatInterval is negative":                                       {SDKKeys: keys, HeartbeatInterval: -1},
		"relay: MaxStreams is negative":                                              {SDKKeys: keys, MaxStreams: -1},
		"relay: the events URL is not valid: write it as https://host[:port][/path]": {SDKKeys: keys, EventsURL: "127.0.0.1:1"},
	} {
		_, err := relay.New(flags, cfg)
		require.EqualError(t, err, want)
	}
	_, err = relay.New(nil, relay.Config{SDKKeys: keys})
	require.EqualError(t, err, "relay: the Composite is nil")
}

func TestAPrintedConfigShowsNoSecret(t *testing.T) {
	cfg := relay.Config{SDKKeys: []string{"secret-1", "secret-2"}, EventsURL: "https://user:secret@127.0.0.1:1/e?secret"}
	var logs testkit.Logs
	logs.Logger().Info("starting", "config", cfg)
	text := logs.String() + fmt.Sprintf("%v %+v %#v", cfg, &cfg, cfg)
	assert.NotContains(t, text, "secret")
	assert.Contains(t, text, "https://127.0.0.1:1/e")
}
