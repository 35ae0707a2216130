package ldsdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldreason"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/ldhooks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/transport"
)

func TestEvaluationsFollowAFallbackAndARecovery(t *testing.T) {
	withServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
		server.SetFlag("other", []byte("0"))
		system := ldsdk.DataSystem(options)
		assert.Nil(t, system.Composite())
		c := ready(t, system).settled()
		flags, states := c.GetFlagTracker().AddFlagChangeListener(), c.GetDataSourceStatusProvider().AddStatusListener()
		requireChange := func(value int, source string) {
			t.Helper()
			require.Equal(t, []string{"a"}, received(flags, flagKey))
			require.Equal(t, value, c.value("a"))
			require.Equal(t, source, system.Composite().Status().Source)
		}

		server.SetFlag("a", []byte("2"))
		requireChange(2, "stream")

		server.FallBack(5 * time.Minute)
		time.Sleep(time.Minute + time.Second)
		server.Apply() // a new ETag, so that the next poll brings a whole, identical body
		time.Sleep(time.Minute)
		assert.Empty(t, received(flags, flagKey))
		server.SetFlag("a", []byte("3"))
		time.Sleep(30 * time.Second)
		requireChange(3, "fdv1-poll")

		time.Sleep(3 * time.Minute)
		assert.Empty(t, received(flags, flagKey))
		server.SetFlag("a", []byte("4"))
		requireChange(4, "stream")
		assert.Empty(t, received(states, stateName), "it was VALID throughout")

		require.NoError(t, c.Close())
		assert.Equal(t, flagpipe.Off, system.Composite().Status().State, "Close waits for Run")
		synctest.Wait()
		assert.Zero(t, server.Streams())
	})
}

func TestTheFirstDataMayComeOverFDv1(t *testing.T) {
	withServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
		server.Override(flagtest.Override{Status: http.StatusForbidden, Header: flagtest.DirectiveHeader("")}, flagtest.Poll)
		c := ready(t, ldsdk.DataSystem(options)).settled()
		assert.True(t, c.Initialized())
		assert.Equal(t, 1, c.value("a"))
		assert.Empty(t, c.logs.With("before client initialization"))
		assert.Equal(t, interfaces.DataSourceStateValid, c.status().State)
	})
}

func TestAWrongKeyFailsFast(t *testing.T) {
	withServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
		options.SDKKey = "sdk-wrong-key"
		began := time.Now()
		c := start(t, ldsdk.DataSystem(options))
		require.ErrorIs(t, c.err, ld.ErrInitializationFailed)
		assert.Zero(t, time.Since(began))

		time.Sleep(time.Hour)
		assert.Equal(t, interfaces.DataSourceStateOff, c.status().State)
		assert.Equal(t, interfaces.DataSourceErrorKindErrorResponse, c.status().LastError.Kind)
		assert.Equal(t, http.StatusUnauthorized, c.status().LastError.StatusCode)
		assert.Len(t, server.Requests(), 3, "no source is asked again")
		assert.NotEmpty(t, c.logs.With(`ERROR: flagpipe: msg="source retired" source=stream`), c.logs)
		assert.NotContains(t, c.logs.String(), "sdk-wrong-key")
	})
}

func TestStartingFromTheCacheInAnOutage(t *testing.T) {
	for name, outage := range map[string]flagtest.Override{"refuses": {Status: 503}, "hangs": {Hang: true}} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
				options.CachePath = filepath.Join(t.TempDir(), "flags.cache")
				require.NoError(t, ready(t, ldsdk.DataSystem(options)).Close())
				server.SetFlag("a", []byte("2"))

				server.Override(outage)
				began := time.Now()
				c := ready(t, ldsdk.DataSystem(options))
				assert.LessOrEqual(t, time.Since(began), 2*time.Second)
				assert.Equal(t, 1, c.value("a"))
				assert.False(t, c.GetDataSourceStatusProvider().WaitFor(interfaces.DataSourceStateValid, time.Minute))
				assert.Equal(t, interfaces.DataSourceStateInitializing, c.status().State)
				assert.Regexp(t, "503|no response", c.status().LastError.Message)
				require.NoError(t, c.Close())

				server.Restore()
				assert.Equal(t, 2, ready(t, ldsdk.DataSystem(options)).value("a"), "with a healthy server it starts on live data")
			})
		})
	}
}

func TestStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := pipelinetest.NewScript("source", sending(pipeline.Full, flag("a", 1, 1)))
		c := ready(t, scripted(source, "")).settled()
		states := c.GetDataSourceStatusProvider().AddStatusListener()
		describe := func(s interfaces.DataSourceStatus) string {
			return fmt.Sprint(s.State, " ", s.LastError.Kind, " ", s.LastError.StatusCode, " ", s.LastError.Message)
		}
		for err, want := range map[error]string{
			&transport.StatusError{Code: 503}: "ERROR_RESPONSE 503",
			pipeline.ErrInvalidData:           "INVALID_DATA 0",
			os.ErrDeadlineExceeded:            "NETWORK_ERROR 0",
			io.ErrUnexpectedEOF:               "NETWORK_ERROR 0",
			errors.New("odd"):                 "UNKNOWN 0",
		} {
			source.Add(pipelinetest.Send(pipeline.Result{Err: err}))
			assert.Equal(t, []string{"INTERRUPTED " + want + " source: " + err.Error()}, received(states, describe))
			source.Add(sending(pipeline.None))
			assert.Equal(t, []string{"VALID"}, received(states, stateName))
		}

		source.Add(pipelinetest.Return(pipeline.Terminal(&transport.StatusError{Code: 403})))
		assert.Equal(t, []string{"OFF"}, received(states, stateName))
		assert.Equal(t, 403, c.status().LastError.StatusCode)
		assert.Equal(t, 1, c.value("a"))
	})
}

type environmentHook struct {
	ldhooks.Unimplemented
	seen *string
}

func (environmentHook) Metadata() ldhooks.Metadata { return ldhooks.NewMetadata("environment") }

func (h environmentHook) AfterEvaluation(
	_ context.Context, c ldhooks.EvaluationSeriesContext, data ldhooks.EvaluationSeriesData, _ ldreason.EvaluationDetail,
) (ldhooks.EvaluationSeriesData, error) {
	*h.seen = c.EnvironmentID().StringValue()
	return data, nil
}

// With the race detector, this also shows that the environment ID is not set again.
func TestNoReaderSeesHalfAChangeSet(t *testing.T) {
	server, last := newServer(t), 200
	server.Apply(flag("a", 1, 1), flag("b", 1, 1))
	var environment string
	system := ldsdk.DataSystem(flagpipe.Options{StreamURL: server.URL(), PollURL: server.URL(), Mode: flagpipe.ModeStreaming})
	c := makeClient(t, system.Configure(ld.Config{Hooks: []ldhooks.Hook{environmentHook{seen: &environment}}}), time.Minute)
	require.NoError(t, c.err)

	for sent, deadline := 1, time.Now().Add(time.Minute); c.value("a") < last; {
		first := c.value("a")
		require.GreaterOrEqual(t, c.value("b"), first, "a later read is never from an earlier change set")
		all := c.AllFlagsState(user)
		require.Equal(t, all.GetValue("a"), all.GetValue("b"))
		require.True(t, time.Now().Before(deadline))
		if all.GetValue("a").IntValue() == sent {
			sent++
			server.Apply(flag("a", sent, sent), flag("b", sent, sent))
		}
	}
	assert.Equal(t, flagtest.EnvironmentID, environment)
}
