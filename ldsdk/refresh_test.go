package ldsdk_test

import (
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/ldsdk"
)

func TestWhatRefreshBringsIsEvaluatedAtOnce(t *testing.T) {
	for name, store := range map[string]func(*ldsdk.System) *ldsdk.System{
		"alone":        func(s *ldsdk.System) *ldsdk.System { return s },
		"with a store": newDatabase().behind,
	} {
		t.Run(name, func(t *testing.T) {
			server := newServer(t)
			synctest.Test(t, func(t *testing.T) {
				system := store(ldsdk.DataSystem(flagpipe.Options{
					StreamURL: testkit.PipeURL, PollURL: testkit.PipeURL, Client: testkit.ServeInMemory(t, server),
					Mode: flagpipe.ModePolling, PollInterval: time.Hour,
				}))
				c := makeClient(t, system.Configure(ld.Config{}), 0) // the first data comes by Refresh too
				for value := range 50 {
					server.SetFlag("a", []byte(strconv.Itoa(value)))
					require.NoError(t, system.Composite().Refresh(t.Context()))
					require.Equal(t, value, c.value("a"))
				}
			})
		})
	}
}

func TestARevokedKeyIsReplacedWithoutARestart(t *testing.T) {
	const newKey = "sdk-rotated-key"
	before := newServer(t)
	after, err := flagtest.NewServer(newKey)
	require.NoError(t, err)
	t.Cleanup(after.Close)
	after.SetFlag("a", []byte("2"))

	synctest.Test(t, func(t *testing.T) {
		var server atomic.Pointer[flagtest.Server]
		var key atomic.Pointer[string]
		server.Store(before)
		key.Store(new("")) // until it has one, the client's key is used
		system := ldsdk.DataSystem(flagpipe.Options{
			StreamURL: testkit.PipeURL, PollURL: testkit.PipeURL, SDKKeyFunc: func() string { return *key.Load() },
			Client: testkit.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { server.Load().ServeHTTP(w, r) })),
		})
		c := ready(t, system).settled()

		server.Store(after)
		before.Drop()
		time.Sleep(time.Minute)
		assert.Equal(t, interfaces.DataSourceStateInterrupted, c.status().State)
		assert.Equal(t, http.StatusUnauthorized, c.status().LastError.StatusCode)
		assert.Equal(t, 1, c.value("a"))

		key.Store(new(newKey))
		require.NoError(t, system.Composite().Refresh(t.Context()))
		assert.Equal(t, 2, c.settled().value("a"))
		assert.Equal(t, interfaces.DataSourceStateValid, c.status().State)
		assert.NotContains(t, c.logs.String(), newKey)
	})
}
