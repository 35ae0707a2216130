package flagpipe_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

func TestLogs(t *testing.T) {
	story(t, "each transition is given once, with its cause", func(t *testing.T) {
		s := play(t, config{
			Synchronizers: sources(script("stream", end(errForbidden)), script("poll", directive(minute), full("s1"))),
			FDv1:          sources(script("v1", full(""))),
		}).at(time.Hour)
		for _, line := range []string{
			`level=ERROR msg="source retired" source=stream error=forbidden`,
			`level=WARN msg="failing over" from=stream to=poll error="stream: forbidden"`,
			`level=WARN msg="falling back to FDv1" source=poll ttl=1m0s`,
			`level=INFO msg="fault cleared"`,
			`level=INFO msg="recovering to FDv2"`,
		} {
			assert.Len(t, s.logs.With(line), 1, "%s in:\n%s", line, &s.logs)
		}
	})

	story(t, "a long outage is folded, whatever the local port, and the next one is news again", func(t *testing.T) {
		v2 := script("v2")
		for port := range 100 {
			v2.Add(end(fmt.Errorf("read tcp 127.0.0.1:%d: reset", 40000+port)))
		}
		v2.Add(full("s1"))
		s := play(t, config{Synchronizers: sources(v2)}).at(time.Hour)
		assert.Len(t, s.logs.With("source failed"), 1)
		assert.InDelta(t, 7, len(s.logs.With("still failing")), 2)
		require.Len(t, s.logs.With("fault cleared"), 1)
		assert.Contains(t, s.logs.With("fault cleared")[0], "errors=100")

		s.then(v2, end(fmt.Errorf("read tcp 127.0.0.1:%d: reset", 1)))
		assert.Len(t, s.logs.With("source failed"), 2)
	})

	story(t, "errors that never repeat are folded too", func(t *testing.T) {
		v2 := script("v2")
		for id := range 500 {
			v2.Add(send(result{Err: fmt.Errorf("request %d failed", id)}))
		}
		assert.Len(t, play(t, config{Synchronizers: sources(v2)}).logs.Warnings(), 16)
	})

	story(t, "routine reconnections are not warnings", func(t *testing.T) {
		v2 := script("v2", full("s1"))
		for range 20 {
			v2.Add(sleep(minute), end(nil), none())
		}
		s := play(t, config{Synchronizers: sources(v2, script("poll"))}).at(time.Hour)
		assert.Empty(t, s.logs.Warnings())
		assert.Len(t, s.logs.With("level=INFO"), 1)
	})
}

func TestLinesThatAServerCausesAreBounded(t *testing.T) {
	story(t, "in rate, over any number of attempts, and say how many were left out", func(t *testing.T) {
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModeStreaming}, always(sim.Reply{After: sim.Errors}))
		s.at(time.Hour)
		assert.InDelta(t, 80, len(s.logs.With("server reported an error")), 1)
		assert.NotEmpty(t, s.logs.With("suppressed=1"))
	})

	story(t, "also those of fallbacks", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, on(sim.Reply{Header: sim.Directive("1")}, sim.Stream, sim.Poll))
		s.at(10 * minute)
		assert.EqualValues(t, 601, s.Status().Counts.Fallbacks)
		assert.Len(t, s.logs.With("falling back"), 30)
	})

	story(t, "and in length, from a custom source too", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", end(fmt.Errorf("%w: %s", errDown, strings.Repeat("é", 1e6)))))})
		require.ErrorIs(t, s.Status().LastError, errDown)
		assert.Less(t, len(s.Status().LastError.Error()), 2100)
		assert.Less(t, len(s.logs.Warnings()[0]), 2200)
	})
}

// LaunchDarkly only makes a Config, so nothing here connects to anything.
func TestThePresetsWarnings(t *testing.T) {
	const relay, eu = "http://127.0.0.1:1", "https://sdk.eu.launchdarkly.com"
	for name, test := range map[string]struct {
		options flagpipe.Options
		want    string
	}{
		"neither URL":     {flagpipe.Options{}, ""},
		"both":            {flagpipe.Options{StreamURL: relay, PollURL: relay, PollInterval: second}, ""},
		"fast in the EU":  {flagpipe.Options{StreamURL: relay, PollURL: eu, PollInterval: second}, "from=1s to=30s"},
		"fast in federal": {flagpipe.Options{StreamURL: relay, PollURL: "https://SDK.launchdarkly.us.", PollInterval: second}, "to=30s"},
		"a look-alike":    {flagpipe.Options{StreamURL: relay, PollURL: "https://notlaunchdarkly.com", PollInterval: second}, ""},
	} {
		var logs testkit.Logs
		test.options.SDKKey, test.options.Logger = sdkKey, logs.Logger()
		_, err := flagpipe.LaunchDarkly(test.options)
		require.NoError(t, err, name)
		assert.Equal(t, test.want != "", len(logs.Warnings()) == 1, name)
		assert.Contains(t, logs.String(), test.want, name)
	}

	story(t, "and the raised interval is the one used", func(t *testing.T) {
		server := sim.New() // its client opens no connection, whatever the URL
		cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
			SDKKey: sdkKey, PollURL: eu, Mode: flagpipe.ModePolling, PollInterval: second, Client: server.Client(), Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		play(t, cfg).at(minute)
		assert.Len(t, server.Requests(), 3)
	})
}
