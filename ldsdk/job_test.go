package ldsdk_test

import (
	"net/http"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// withHungServer runs a test whose cache was left by a job that exited at once. In it, "a" is 1 and "b" is 2.
func withHungServer(t *testing.T, test func(*testing.T, *flagtest.Server, flagpipe.Options)) {
	withServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
		server.SetFlag("b", []byte("2"))
		options.CachePath = filepath.Join(t.TempDir(), "flags.cache")
		began := time.Now()
		require.NoError(t, ready(t, ldsdk.DataSystem(options)).Close())
		require.Zero(t, time.Since(began))
		server.Override(flagtest.Override{Hang: true})
		test(t, server, options)
	})
}

func TestAJobThatStopsWaitingGetsTheCachedFlags(t *testing.T) {
	for wait, wantErr := range map[time.Duration]error{0: nil, time.Second: ld.ErrInitializationTimeout} {
		t.Run(wait.String(), func(t *testing.T) {
			withHungServer(t, func(t *testing.T, _ *flagtest.Server, options flagpipe.Options) {
				system, began := ldsdk.DataSystem(options), time.Now()
				c := makeClient(t, system.Configure(ld.Config{}), wait)
				require.ErrorIs(t, c.err, wantErr)
				assert.Equal(t, []int{1, 2}, c.values("a", "b"))
				assert.Len(t, c.AllFlagsState(user).ToValuesMap(), 2)
				assert.Equal(t, wait, time.Since(began))
				assert.Empty(t, c.logs.With("before client initialization"))

				assert.True(t, c.Initialized(), "to the SDK, that means it has flags to evaluate")
				assert.Equal(t, interfaces.DataSourceStateInitializing, c.settled().status().State)
				assert.False(t, system.Composite().Status().Ready)
				assert.Contains(t, probe(system.Readiness(0)), "503")
			})
		})
	}
}

func TestAKillSwitchHoldsForAJobThatDoesNotWait(t *testing.T) {
	withHungServer(t, func(t *testing.T, _ *flagtest.Server, options flagpipe.Options) {
		overrides := pipelinetest.NewScript("overrides")
		options.Overrides = overrides
		time.AfterFunc(time.Second, func() { overrides.Add(sending(pipeline.Full, flag("a", 1, 100))) })
		began := time.Now()
		c := makeClient(t, ldsdk.DataSystem(options).Configure(ld.Config{}), 0)
		assert.Equal(t, []int{100, 2}, c.values("a", "b"))
		assert.Equal(t, time.Second, time.Since(began))
		require.NoError(t, c.Close())

		options.Overrides = pipelinetest.NewScript("silent")
		c = makeClient(t, ldsdk.DataSystem(options).Configure(ld.Config{}), 0)
		assert.Equal(t, []int{100, 2}, c.values("a", "b"), "the next job has the kept overrides")
		assert.Equal(t, 3*time.Second, time.Since(began), "the pipeline gives a silent source 2 s")
	})
}

func TestAnEarlyEvaluationDoesNotWaitForTheServer(t *testing.T) {
	for name, path := range map[string]string{"no cache": "", "an empty cache": filepath.Join(t.TempDir(), "flags.cache")} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				c := makeClient(t, scripted(pipelinetest.NewScript("silent"), path).Configure(ld.Config{}), 0)
				assert.Equal(t, -1, c.value("a"))
				assert.False(t, c.Initialized())
				assert.Zero(t, time.Since(began))
			})
		})
	}
}

func TestAListenerHearsLiveDataReplaceTheCachedFlags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := pipelinetest.NewScript("source")
		c := makeClient(t, scripted(source, cacheOf(t, flag("a", 1, 1))).Configure(ld.Config{}), 0)
		flags := c.GetFlagTracker().AddFlagChangeListener()
		require.Equal(t, 1, c.value("a"))

		source.Add(sending(pipeline.Full, flag("a", 2, 2)))
		assert.Equal(t, []string{"a"}, received(flags, flagKey))
		assert.Equal(t, 2, c.value("a"))
	})
}

func TestAJobThatExitsAtOnceRenewsItsCache(t *testing.T) {
	withHungServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
		runJob := func(wait time.Duration) int {
			c := makeClient(t, ldsdk.DataSystem(options).Configure(ld.Config{}), wait)
			defer func() { require.NoError(t, c.Close()) }()
			return c.value("a")
		}
		server.Restore()
		server.SetFlag("a", []byte("3"))
		require.Equal(t, 3, runJob(time.Second))

		server.Override(flagtest.Override{Hang: true})
		assert.Equal(t, 3, runJob(0))
		assert.Equal(t, 3, runJob(0), "a job that never reached the server leaves the cache whole")
	})
}

func TestAJobThatNeverWaitsRenewsAnOldCacheWhenItCloses(t *testing.T) {
	withHungServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
		runJob := func() (value int, took time.Duration) {
			began := time.Now()
			c := makeClient(t, ldsdk.DataSystem(options).Configure(ld.Config{}), 0)
			value = c.value("a")
			require.NoError(t, c.Close())
			return value, time.Since(began)
		}
		_, took := runJob()
		assert.Zero(t, took, "a recent cache costs no wait")
		time.Sleep(2 * time.Minute)
		_, took = runJob()
		assert.Equal(t, 2*time.Second, took)

		server.Restore()
		server.SetFlag("a", []byte("3"))
		prompt := options.Client.Transport
		options.Client = &http.Client{Transport: slowTransport{prompt}}
		value, took := runJob()
		assert.Equal(t, 1, value)
		assert.Equal(t, slowAnswer, took)
		value, _ = runJob()
		assert.Equal(t, 3, value)
	})
}

const slowAnswer = 100 * time.Millisecond

type slowTransport struct{ http.RoundTripper }

func (s slowTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-time.After(slowAnswer):
		return s.RoundTripper.RoundTrip(r)
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}
