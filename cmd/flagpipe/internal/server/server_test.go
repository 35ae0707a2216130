package server

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const sdkKey = relaytest.SDKKey

// single returns the config of one environment that has no name.
func single(upstream *flagtest.Server) Config {
	return Config{Sources: feed.Sources{BaseURL: upstream.URL()}, Environments: []Environment{{SDKKey: sdkKey}}}
}

// A running is a server on loopback ports of its own.
type running struct {
	*relaytest.Client
	server *Server
	logs   testkit.Logs
	stop   func() error
}

func start(t *testing.T, cfg Config) *running {
	r := &running{}
	cfg.Listen, cfg.Admin, cfg.Logger = "127.0.0.1:0", "127.0.0.1:0", r.logs.Logger()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	s, err := New(ctx, cfg)
	require.NoError(t, err)
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	r.server = s
	r.Client = relaytest.NewClient(t, s.URL(), s.AdminURL())
	r.stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { assert.NoError(t, r.stop()) })
	return r
}

func startReady(t *testing.T, cfg Config) *running {
	r := start(t, cfg)
	r.AwaitBody(r.AdminURL+"/readyz", "200 ready")
	return r
}

func TestAConfigThatLacksAnEssentialIsRefused(t *testing.T) {
	for _, remove := range []func(*Config){
		func(cfg *Config) { cfg.Environments = nil },
		func(cfg *Config) { cfg.Listen = "" },
		func(cfg *Config) { cfg.Logger = nil },
	} {
		cfg := single(relaytest.NewUpstream(t))
		cfg.Listen, cfg.Logger = "127.0.0.1:0", slog.New(slog.DiscardHandler)
		remove(&cfg)
		_, err := New(t.Context(), cfg)
		require.ErrorContains(t, err, "a server needs")
	}
}

func TestTheServerKeepsTheAdminPagesOffTheSDKsPort(t *testing.T) {
	cfg := single(relaytest.NewUpstream(t))
	cfg.MaxStreams = 1
	r := startReady(t, cfg)
	r.Stream(sdkKey)
	assert.Regexp(t, "^503 ", r.Get(r.URL+"/sdk/stream"))
	assert.Regexp(t, "^401 ", r.Ask(http.MethodGet, r.URL+"/all", "sdk-wrong"))
	assert.Regexp(t, "^404 ", r.Get(r.AdminURL+"/all"))
	for _, page := range []string{"/readyz", "/flagz", "/metrics"} {
		assert.Regexp(t, "^404 ", r.Get(r.URL+page))
		assert.Regexp(t, "^200 ", r.Ask(http.MethodGet, r.AdminURL+page, ""))
	}

	r.AwaitBody(r.AdminURL+"/metrics", `flagpipe_state{flagpipe_state="valid"} 1`)
	metrics := r.Get(r.AdminURL + "/metrics")
	for _, want := range []string{
		`flagpipe_data_age_seconds \d`, `flagpipe_fallback_active 0`, `flagpipe_change_sets_total [1-9]`,
		`flagpipe_relay_streams 1`, `flagpipe_relay_full_transfers_total 1`, `flagpipe_relay_sent_bytes_total [1-9]`,
		`flagpipe_relay_refusals_total{reason="too_many_streams"} 1`, `flagpipe_relay_refusals_total{reason="wrong_key"} 1`,
	} {
		assert.Regexp(t, "\n"+want, metrics)
	}
	assert.NotContains(t, metrics+r.Get(r.AdminURL+"/flagz")+r.logs.String(), "secret")
}

func TestTheServerRestartsFromItsCacheInAnOutageAndTakesAnOverride(t *testing.T) {
	server, dir := relaytest.NewUpstream(t), t.TempDir()
	overrides := filepath.Join(dir, "overrides.yaml")
	cfg := single(server)
	cfg.Sources.Options.CachePath, cfg.Sources.Overrides = filepath.Join(dir, "flags.cache"), overrides
	require.NoError(t, startReady(t, cfg).stop())

	server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	r := startReady(t, cfg)
	assert.Contains(t, r.Get(r.URL+"/sdk/flags/a"), `"variations":[1]`)
	require.NoError(t, os.WriteFile(overrides, []byte("flagValues:\n  a: 2\n"), 0o600))
	r.AwaitBody(r.URL+"/sdk/flags/a", `"variations":[1,2]`)
	assert.NotContains(t, r.logs.String(), "may be a mistake")

	require.NoError(t, os.WriteFile(overrides, []byte("flagValues:\n  A: 2\n"), 0o600))
	testkit.Await(t, "a warning", func() bool { return strings.Contains(r.logs.String(), "adds a flag") })
}

func TestTheServerFollowsItsKeyFile(t *testing.T) {
	t.Parallel()
	const oldKey = "sdk-secret-old"
	keyFile := relaytest.SaveFile(t, sdkKey+"\n"+oldKey+"\n")
	cfg := single(relaytest.NewUpstream(t))
	cfg.Sources.KeyFile = keyFile
	r := startReady(t, cfg)
	old := r.Stream(oldKey)

	require.NoError(t, os.WriteFile(keyFile, nil, 0o600))
	testkit.Await(t, "the empty file to be seen", func() bool {
		require.Regexp(t, "^200 ", r.Ask(http.MethodGet, r.URL+"/sdk/flags", oldKey))
		return strings.Contains(r.Get(r.AdminURL+"/metrics"), "flagpipe_key_file_failing 1")
	})

	require.NoError(t, os.WriteFile(keyFile, []byte(sdkKey+"\n"), 0o600))
	_, err := io.ReadAll(old)
	require.NoError(t, err)
	assert.Regexp(t, "^401 ", r.Ask(http.MethodGet, r.URL+"/sdk/flags", oldKey))
	assert.Regexp(t, "^200 ", r.Get(r.URL+"/sdk/flags"))
}
