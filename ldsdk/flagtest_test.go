package ldsdk_test

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces/flagstate"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
)

// These tests use package flagtest as a service's own tests do.

type service struct {
	*flagtest.Server
	client *ld.LDClient
	flags  *flagpipe.Composite
}

// startService must be called under synctest. Every answer of its server has header.
func startService(t *testing.T, mode flagpipe.Mode, header http.Header, config ld.Config) service {
	server := flagtest.NewInMemoryServer("key")
	t.Cleanup(server.Close)
	server.Override(flagtest.Override{Header: header})
	system := ldsdk.DataSystem(flagpipe.Options{StreamURL: server.URL(), Client: server.Client(), Mode: mode, Logger: slog.New(slog.DiscardHandler)})
	config.Events, config.DiagnosticOptOut, config.Logging = ldcomponents.NoEvents(), true, ldcomponents.NoLogging()
	client, err := ld.MakeCustomClient("key", system.Configure(config), 5*time.Second)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return service{server, client, system.Composite()}
}

// change sets a flag ten times, checks each value after Refresh, and returns the time taken.
func (s service) change(t *testing.T, key string) time.Duration {
	began := time.Now()
	for want := range 10 {
		s.SetFlag(key, []byte(strconv.Itoa(want)))
		assert.NoError(t, s.flags.Refresh(t.Context())) //nolint:testifylint // several goroutines call this
		got, _ := s.client.IntVariation(key, user, -1)
		assert.Equal(t, want, got)
	}
	return time.Since(began)
}

func TestRefreshShowsEachChangeAtOnce(t *testing.T) {
	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeStreaming, flagpipe.ModePolling, flagpipe.ModeFDv1} {
		t.Run(string(mode), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startService(t, mode, nil, ld.Config{})
				assert.Zero(t, s.change(t, "alone"))

				var callers sync.WaitGroup
				for i := range 4 {
					callers.Go(func() { assert.Zero(t, s.change(t, strconv.Itoa(i)), "beside other callers") })
				}
				callers.Wait()

				if mode != flagpipe.ModeFDv1 {
					require.NoError(t, s.flags.FallBack(t.Context(), time.Hour))
					assert.Zero(t, s.change(t, "in a fallback"))
				}
			})
		})
	}
}

func TestRefreshStillSparesOtherServers(t *testing.T) {
	for name, identify := range map[string]func(http.Header){
		"another environment": func(h http.Header) { h.Set("X-LD-EnvID", "6a1f0c") },
		"no environment":      func(h http.Header) { h.Set("X-LD-EnvID", "") },
		"a relay of a test's server": func(h http.Header) {
			freshness.Report{Provenance: pipeline.Provenance{Environment: flagtest.EnvironmentID, ConfirmedAt: time.Now()}}.SetHeader(h)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				header := http.Header{}
				identify(header)
				assert.Equal(t, 9*time.Second, startService(t, flagpipe.ModePolling, header, ld.Config{}).change(t, "a"))
			})
		})
	}
}

func TestAnOfflineClientWaitsForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, s := time.Now(), startService(t, flagpipe.ModeDefault, nil, ld.Config{Offline: true})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorContains(t, s.flags.Refresh(ctx), "the SDK is offline")
		require.ErrorContains(t, s.flags.WaitReady(ctx), "the SDK is offline")
		assert.Zero(t, time.Since(began))
		assert.Empty(t, s.Requests())
	})
}

func TestOnlyAClientSideFlagIsListedForBrowsers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startService(t, flagpipe.ModeDefault, nil, ld.Config{})
		s.SetClientSideFlag("shown", []byte("1"))
		s.SetClientSideFlag("hidden", []byte("2"))
		s.SetFlag("hidden", []byte("3"))
		require.NoError(t, s.flags.Refresh(t.Context()))
		assert.Equal(t, map[string]ldvalue.Value{"shown": ldvalue.Int(1)}, s.client.AllFlagsState(user, flagstate.OptionClientSideOnly()).ToValuesMap())
		assert.Len(t, s.client.AllFlagsState(user).ToValuesMap(), 2)
	})
}
