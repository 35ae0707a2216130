package flagpipe_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
)

// refresh returns how long a call took.
func (s *scene) refresh() (time.Duration, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 20*minute)
	defer cancel()
	began := time.Now()
	err := s.Refresh(ctx)
	return time.Since(began), err
}

func (s *scene) refreshTakes(want time.Duration) {
	s.t.Helper()
	took, err := s.refresh()
	require.NoError(s.t, err)
	require.Equal(s.t, want, took)
}

// keepRefreshing starts a new call every 100 ms.
func (s *scene) keepRefreshing(length time.Duration) {
	for began := time.Now(); time.Since(began) < length; time.Sleep(100 * time.Millisecond) {
		go func() { _, _ = s.refresh() }()
	}
	synctest.Wait()
}

func TestRefresh(t *testing.T) {
	streaming := flagpipe.Options{Mode: flagpipe.ModeStreaming}

	for _, mode := range modes {
		story(t, fmt.Sprint("makes a thawed process current with one request, in mode ", mode), func(t *testing.T) {
			s := serve(t, flagpipe.Options{Mode: mode}, healthy)
			s.at(5 * second)
			s.server.Disturb(sim.Dead, "")
			s.server.Change()
			s.refreshTakes(0)
			assert.Equal(t, 2, s.version())
			assert.Len(t, s.requests(5*second), 1)
			assert.Equal(t, s.began, s.Status().Since, "it is a planned switch")
			assert.Empty(t, s.logs.Warnings())
		})
	}

	story(t, "skips the backoff, and does not reset it", func(t *testing.T) {
		v2 := script("v2", failures(7)...)
		s := play(t, config{Synchronizers: sources(v2)})
		for len(v2.Attempts()) < 7 {
			s.at(time.Since(s.began) + second)
		}
		v2.Add(end(errDown), full("s1"))
		called := time.Since(s.began)
		took, err := s.refresh()
		require.NoError(t, err)
		assert.Equal(t, called, s.starts(v2)[7])
		requireWithin(t, 15*second, 30*second, took)
	})

	story(t, "skips a failed poll's interval", func(t *testing.T) {
		s := failing(t, flagpipe.Options{Mode: flagpipe.ModePolling}, always(sim.Reply{Status: 503}))
		s.at(91 * second).is("interrupted ready on poll")
		s.server.Answer(healthy)
		s.refreshTakes(0)
	})

	story(t, "obeys Retry-After", func(t *testing.T) {
		s := failing(t, streaming, always(sim.Reply{Status: 429, Header: http.Header{"Retry-After": {"100"}}}))
		require.ErrorContains(t, s.at(minute+2*second).Status().LastError, "waiting at least 1m40s, as the server asks")
		s.server.Answer(healthy)
		took, err := s.refresh()
		require.NoError(t, err)
		requireWithin(t, 98*second, 120*second, took)
	})

	story(t, "obeys a fallback", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, on(sim.Reply{Header: sim.Directive("600")}, sim.Poll))
		s.at(second).refreshTakes(0)
		s.is("valid ready fallback on fdv1-poll")
		assert.Len(t, s.requests(second), 1)
	})

	story(t, "and with no FDv1 source waits for the recovery", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", directive(minute), full("s1")))})
		s.refreshTakes(minute)
	})

	story(t, "tries retired sources again, even when Off", func(t *testing.T) {
		stream := script("stream", full("s1"), end(errForbidden), end(errForbidden), none())
		s := play(t, config{Synchronizers: sources(stream, script("poll", end(errForbidden), end(errForbidden)))}).is("off ready")
		took, err := s.refresh()
		require.ErrorIs(t, err, errForbidden)
		assert.Equal(t, second, took, "it fails once each has refused, a second apart")
		s.is("off ready").refreshTakes(second)
		s.is("valid ready on stream").standings("available available")
	})

	story(t, "leaves a server without FDv2 on FDv1", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, on(sim.Reply{Status: 404}, sim.Stream, sim.Poll))
		s.at(second).refreshTakes(0)
		assert.Len(t, s.requests(second), 1)
	})

	for name, reply := range map[string]sim.Reply{"healthy": {}, "refusing": {Status: 401}, "behind a failing gateway": {Status: 502}} {
		for _, mode := range modes {
			story(t, fmt.Sprintf("causes a request a second at most, to a server that is %s, in mode %s", name, mode), func(t *testing.T) {
				s := serve(t, flagpipe.Options{Mode: mode}, healthy)
				s.at(second)
				s.server.Answer(always(reply))
				s.keepRefreshing(20 * second)
				assert.GreaterOrEqual(t, len(s.requests(second)), 20)
				assert.GreaterOrEqual(t, slices.Min(gaps(s.requests(second))), second)
			})
		}
	}

	story(t, "reaches a source that works, however many calls revive one that does not", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, on(sim.Reply{Status: 403}, sim.Stream))
		s.at(second)
		s.server.Change()
		s.keepRefreshing(3 * second)
		assert.Equal(t, 2, s.version())
	})

	story(t, "lets a transfer finish, and then asks again", func(t *testing.T) {
		s := serve(t, streaming, always(sim.Reply{Transfer: 2 * minute}))
		s.at(minute)
		s.server.Answer(healthy)
		s.server.Change()
		took, err := s.refresh()
		require.NoError(t, err)
		assert.Equal(t, minute, took.Round(time.Millisecond))
		assert.Equal(t, []string{"", "1"}, bases(s.requests(0)))
		assert.Equal(t, 2, s.version())
	})

	story(t, "does not cancel an earlier call's request, nor take its answer", func(t *testing.T) {
		s := serve(t, streaming, healthy)
		s.at(second)
		s.server.Answer(always(sim.Reply{Delay: 5 * second}))
		go func() { _, _ = s.refresh() }()
		s.at(3 * second).refreshTakes(8 * second)
		assert.Equal(t, []time.Duration{5 * second}, gaps(s.requests(second)))
	})

	story(t, "lets an initializer finish", func(t *testing.T) {
		s := play(t, config{Initializers: sources(script("poll", sleep(5*second), full("s1"))), Synchronizers: sources(script("v2", none()))})
		s.refreshTakes(5 * second)
		s.is("valid ready on v2")
	})

	story(t, "names the fault when its context ends", func(t *testing.T) {
		_, err := failing(t, streaming, always(sim.Reply{Status: 503})).refresh()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "HTTP 503")
	})

	story(t, "fails at once if there is nothing to ask, or Run has ended", func(t *testing.T) {
		s := play(t, config{Initializers: sources(script("file", full("")))})
		took, err := s.refresh()
		require.ErrorContains(t, err, "no source left to ask")
		assert.Zero(t, took)
		s.is("valid ready").stop()
		_, err = s.refresh()
		require.ErrorContains(t, err, "stopped")
	})
}

func TestFallBack(t *testing.T) {
	story(t, "acts as a directive would, and says that it is a drill", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, healthy)
		require.NoError(t, s.FallBack(t.Context(), minute))
		s.is("valid ready fallback on fdv1-poll").standings("suspended suspended available")
		assert.Contains(t, s.logs.With("falling back")[0], "a drill")
		s.at(minute - tick).is("valid ready fallback on fdv1-poll").at(minute).is("valid ready on stream")
		assert.Equal(t, s.began, s.requests(0, sim.FDv1Poll)[0].At)
	})

	story(t, "replaces a running TTL, by the same rule", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, healthy)
		require.NoError(t, s.FallBack(t.Context(), 0))
		requireWithin(t, 30*minute, time.Hour, time.Until(s.Status().RecoversAt))
		require.NoError(t, s.FallBack(t.Context(), second))
		s.at(second).is("valid ready on stream")
		assert.EqualValues(t, 1, s.Status().Counts.Fallbacks)
	})

	story(t, "while the synchronizers are retired, ends in their error", func(t *testing.T) {
		s := failing(t, flagpipe.Options{}, on(sim.Reply{Status: 403}, sim.Stream, sim.Poll))
		require.NoError(t, s.at(70*second).FallBack(t.Context(), 10*second))
		s.at(75 * second).is("valid ready fallback on fdv1-poll").at(80 * second).is("interrupted ready")
		require.ErrorContains(t, s.Status().LastError, "HTTP 403")
	})

	story(t, "fails if no directive could come", func(t *testing.T) {
		require.ErrorContains(t, serve(t, flagpipe.Options{Mode: flagpipe.ModeFDv1}, healthy).FallBack(t.Context(), minute), "no synchronizer")
		s := play(t, config{Synchronizers: sources(script("v2", full("s1"), end(errForbidden)))})
		require.ErrorIs(t, s.FallBack(t.Context(), minute), flagpipe.ErrExhausted)
		s.stop()
		require.ErrorContains(t, s.FallBack(t.Context(), minute), "stopped")
	})
}
