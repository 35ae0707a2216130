package relay_test

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/relay"
)

func (s *scripted) clientConfig(mode flagpipe.Mode) flagpipe.Config {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: sdkKey, StreamURL: testkit.PipeURL, PollURL: testkit.PipeURL, Client: s.client, Mode: mode, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(s.t, err)
	return cfg
}

func (s *scripted) startFlagpipe(mode flagpipe.Mode) *flagpipe.Composite {
	flags, err := flagpipe.New(s.clientConfig(mode))
	require.NoError(s.t, err)
	background(s.t, flags.Run)
	require.NoError(s.t, flags.WaitReady(s.t.Context()))
	return flags
}

func TestAFlagpipeClientReportsTheRelaysAgeAndOutage(t *testing.T) {
	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeStreaming, flagpipe.ModePolling, flagpipe.ModeFDv1} {
		t.Run(string(mode), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
				expect := func(state flagpipe.State, confirmedAt time.Time, clients ...*flagpipe.Composite) {
					t.Helper()
					pass(time.Minute + time.Second)
					for _, c := range clients {
						assert.Equal(t, state, c.Status().State)
						assert.True(t, c.Status().Ready)
						assert.WithinDuration(t, confirmedAt, c.Status().ConfirmedAt, time.Second)
						assert.Equal(t, s.flags.Snapshot().Digest(), c.Snapshot().Digest())
					}
				}
				began, early := time.Now(), s.startFlagpipe(mode)
				expect(flagpipe.Valid, began, early)

				s.cutOff()
				pass(time.Hour)
				late := s.startFlagpipe(mode)
				expect(flagpipe.Interrupted, began, early, late)
				s.override(flag("a", 1, "forced"))
				expect(flagpipe.Interrupted, began, early, late)

				s.confirm()
				expect(flagpipe.Valid, time.Now(), early, late)
			})
		})
	}
}

func TestAFlagpipeClientIsNotRolledBackByARelayThatIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 2, "new"))
		stale := startScripted(t, relay.Config{}, flag("a", 1, "old"))
		stale.cutOff()
		front := &fleet{}
		front.behind.Store(&member{replica: s.replica})
		s.client = testkit.ServeInMemory(t, front)
		client := s.startFlagpipe(flagpipe.ModeDefault)

		front.behind.Store(&member{replica: stale.replica})
		s.stop()
		pass(time.Hour)
		assert.EqualValues(t, 1, stale.Stats().FullTransfers, "it resumes from the relay's data, which it does not serve")
		assert.Equal(t, s.flags.Snapshot().Digest(), client.Snapshot().Digest())
		assert.Equal(t, flagpipe.Interrupted, client.Status().State)
	})
}
