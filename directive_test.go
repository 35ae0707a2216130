package flagpipe_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

func TestTTL(t *testing.T) {
	// lasts is how long a fallback takes when a server's header orders it.
	lasts := func(t *testing.T, header string) (took time.Duration) {
		server := newServer(t)
		server.Override(flagtest.Override{Status: 500, Header: flagtest.DirectiveHeader(header), Times: 1}, flagtest.Stream)
		synctest.Test(t, func(t *testing.T) {
			cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
				SDKKey: sdkKey, StreamURL: testkit.PipeURL, PollURL: testkit.PipeURL, Client: testkit.ServeInMemory(t, server),
				Mode: flagpipe.ModeStreaming, FDv1: flagpipe.FDv1None,
			})
			require.NoError(t, err)
			s := play(t, cfg)
			require.NoError(t, s.WaitReady(t.Context()))
			took = time.Since(s.began)
		})
		return took
	}
	for header, want := range map[string]time.Duration{"1": second, "500": 500 * second, "3600": time.Hour} {
		assert.Equal(t, want, lasts(t, header))
	}
	for _, header := range []string{"", "0", "-5", "3601", "abc", "1.5", "18446744074"} {
		requireWithin(t, 30*minute, time.Hour, lasts(t, header))
	}

	story(t, "the default is spread over its range, for a custom source too", func(t *testing.T) {
		v2 := script("v2", slices.Repeat([]step{directive(0), directive(-second), directive(time.Hour + tick)}, 100)...)
		v2.Add(full("s1"))
		play(t, config{Synchronizers: sources(v2)}).at(300 * time.Hour)
		requireWithin(t, 30*minute, 33*minute, slices.Min(waits(v2)))
		requireWithin(t, 57*minute, time.Hour, slices.Max(waits(v2)))
	})

	story(t, "it runs from the directive's arrival", func(t *testing.T) {
		slow := func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
			time.Sleep(second)
			return in.Set, nil
		}
		v2 := script("v2", send(result{Data: changeSet(pipeline.Full, "s1"), Fallback: ttl(minute)}), none())
		s := play(t, config{Synchronizers: sources(slowToStop(v2, 3*second)), Stages: []pipeline.Stage{slow}}).at(2 * minute)
		assert.Equal(t, []time.Duration{0, minute}, s.starts(v2))
	})
}

func TestFallback(t *testing.T) {
	story(t, "FDv1 runs for the TTL, and has stopped before FDv2 restarts", func(t *testing.T) {
		var events []string
		noting := func(source pipeline.Source) pipeline.Source {
			return pipeline.NewSource(source.Name(), func(ctx context.Context, req pipeline.Request, out chan<- result) error {
				events = append(events, source.Name()+" starts")
				defer func() { events = append(events, source.Name()+" returns") }()
				return source.Run(ctx, req, out)
			})
		}
		s := play(t, config{
			Synchronizers: sources(noting(script("stream", full("s1", "a=1"), directive(time.Hour), full("s2", "a=3"))), script("poll")),
			FDv1:          sources(noting(slowToStop(script("v1", full("", "a=2")), second))),
		})
		s.is("valid ready fallback on v1").holds("a=2").standings("suspended suspended available")
		assert.Equal(t, s.began.Add(time.Hour), s.Status().RecoversAt)
		s.at(time.Hour - tick).is("valid ready fallback on v1")
		s.at(time.Hour + second).is("valid ready on stream").holds("a=3").standings("available available available")

		assert.Equal(t, []string{"stream starts", "stream returns", "v1 starts", "v1 returns", "stream starts"}, events)
		assert.Equal(t, monitor.Counts{ChangeSets: 3, Fallbacks: 1, Recoveries: 1}, s.Status().Counts)
		assert.Equal(t, s.began, s.Status().Since, "a planned switch leaves the state alone")
		assert.Zero(t, s.Status().RecoversAt)
	})

	story(t, "the data beside a directive is applied first", func(t *testing.T) {
		v2 := script("v2", send(result{Data: changeSet(pipeline.Full, "s1", "a=1"), Fallback: ttl(minute)}))
		play(t, config{Synchronizers: sources(v2), FDv1: sources(script("v1"))}).is("valid ready fallback on v1").holds("a=1")
	})

	story(t, "rejecting that data does not cancel the directive", func(t *testing.T) {
		v2 := script("v2", send(result{Data: changeSet(pipeline.Partial, "s1", "a=1"), Fallback: ttl(minute)}))
		play(t, config{Synchronizers: sources(v2), FDv1: sources(script("v1"))}).is("interrupted fallback on v1").holds("")
	})

	story(t, "FDv1 starts with no backoff, even after many failures", func(t *testing.T) {
		v2, v1 := script("v2", append(failures(6), send(result{Err: errDown, Fallback: ttl(time.Hour)}))...), script("v1", full(""))
		s := play(t, config{Synchronizers: sources(v2), FDv1: sources(v1)}).at(2 * minute)
		assert.Equal(t, s.starts(v2)[6:], s.starts(v1))
	})

	story(t, "a source retired by a 401 stays retired, while the sender of a 403 with a directive comes back", func(t *testing.T) {
		stream := script("stream", end(errForbidden))
		poll := script("poll", send(result{Err: errForbidden, Fallback: ttl(minute)}), full("s1"))
		s := play(t, config{Synchronizers: sources(stream, poll), FDv1: sources(script("v1", full("")))})
		s.standings("retired suspended available")
		s.at(minute).is("valid ready on poll").standings("retired available available").at(time.Hour)
		assert.Len(t, stream.Attempts(), 1)
	})

	story(t, "recovery goes to the first synchronizer, not to the sender", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("stream"), script("poll", directive(minute)))})
		s.at(70*second - tick).is("interrupted fallback").at(70 * second).is("interrupted on stream")
	})

	story(t, "another directive starts another fallback", func(t *testing.T) {
		v1 := script("v1", full(""))
		s := play(t, config{Synchronizers: sources(script("v2", directive(second), directive(2*second), directive(3*second))), FDv1: sources(v1)})
		s.at(second).then(v1, full("")).at(6 * second)
		assert.Equal(t, []time.Duration{0, second, 3 * second}, s.starts(v1))
		assert.Equal(t, monitor.Counts{ChangeSets: 2, Fallbacks: 3, Recoveries: 3}, s.Status().Counts)
	})

	story(t, "an initializer's directive skips the rest of them", func(t *testing.T) {
		spare, v2 := script("spare"), script("v2", full("s1"))
		s := play(t, config{
			Initializers: sources(script("poll", directive(minute)), spare), Synchronizers: sources(v2), FDv1: sources(script("v1", full(""))),
		})
		s.is("valid ready fallback on v1").at(minute).is("valid ready on v2")
		assert.Empty(t, spare.Attempts())
		assert.Equal(t, []time.Duration{minute}, s.starts(v2))
	})
}

func TestDuringAFallback(t *testing.T) {
	falling := func(d time.Duration, fdv1 ...pipeline.Source) config {
		return config{Synchronizers: sources(script("stream", directive(d), full("s1")), script("poll")), FDv1: fdv1}
	}

	story(t, "there is no failover and no return", func(t *testing.T) {
		spare := script("spare")
		s := play(t, falling(time.Hour, script("riding", send(result{Err: errDown})), spare))
		s.at(time.Hour - tick).is("interrupted fallback on riding")
		assert.Empty(t, spare.Attempts())
	})

	story(t, "a failing FDv1 source hands over to the next after the backoff, wrapping round", func(t *testing.T) {
		a, b := script("a", end(errDown), full("")), script("b", end(errDown))
		s := play(t, falling(time.Hour, a, b)).at(minute).is("valid ready fallback on a")
		requireWithin(t, second/2, second, s.starts(b)[0])
		requireWithin(t, second, 2*second, s.starts(a)[1]-s.starts(b)[0])
		assert.Zero(t, s.Status().Counts.Failovers)
	})

	story(t, "the TTL ends it in the middle of a backoff", func(t *testing.T) {
		play(t, falling(minute, script("v1", end(pipeline.RetryAfter(errDown, time.Hour))))).at(minute).is("valid ready on stream")
	})

	story(t, "a terminal error retires an FDv1 source for this fallback only", func(t *testing.T) {
		v2, v1 := script("v2", directive(minute)), script("v1", end(errForbidden), full(""))
		s := play(t, config{Synchronizers: sources(v2), FDv1: sources(v1)})
		s.at(minute - tick).is("interrupted fallback").standings("suspended retired")
		require.ErrorIs(t, s.Status().LastError, errForbidden)
		s.at(minute).then(v2, directive(minute)).is("valid ready fallback on v1")
	})

	for name, test := range map[string]struct{ ttl, want time.Duration }{
		"shorter": {second, 11 * second}, "longer": {time.Hour, time.Hour + 10*second},
	} {
		story(t, "a "+name+" TTL from FDv1 replaces the old one, with no restart", func(t *testing.T) {
			v1 := script("v1", full(""), sleep(10*second), directive(test.ttl))
			s := play(t, falling(minute, v1))
			s.at(test.want - tick).is("valid ready fallback on v1")
			s.at(test.want).is("valid ready on stream")
			assert.Len(t, v1.Attempts(), 1)
			assert.EqualValues(t, 1, s.Status().Counts.Fallbacks)
		})
	}

	story(t, "an error beside FDv1's directive still hands over", func(t *testing.T) {
		s := play(t, falling(minute, script("a", send(result{Err: errDown, Fallback: ttl(time.Hour)})), script("b", full(""))))
		s.at(time.Hour - tick).is("valid ready fallback on b")
	})
}

func TestFallbackWithoutFDv1(t *testing.T) {
	story(t, "nothing runs until recovery, and the error names the directive", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"), directive(minute), none())
		s := play(t, config{Synchronizers: sources(v2)})
		s.at(minute - tick).is("interrupted ready fallback").holds("a=1")
		require.ErrorContains(t, s.Status().LastError, "directive")
		s.at(minute).is("valid ready on v2")
		assert.Equal(t, []string{"", "s1"}, selectorsSent(v2))
	})

	story(t, "an initializer's directive keeps WaitReady pending, and its error", func(t *testing.T) {
		s := play(t, config{
			Initializers:  sources(script("poll", send(result{Err: errForbidden, Fallback: ttl(minute)}))),
			Synchronizers: sources(script("v2", full("s1"))),
		}).is("interrupted fallback")
		require.ErrorIs(t, s.Status().LastError, errForbidden)
		require.NoError(t, s.WaitReady(t.Context()))
		assert.Equal(t, minute, time.Since(s.began))
	})
}

func TestWithoutSynchronizers(t *testing.T) {
	story(t, "FDv1 sources take their place, and no TTL runs", func(t *testing.T) {
		stream := script("v1-stream")
		s := play(t, config{
			Initializers: sources(script("poll", directive(second)), script("skipped")),
			FDv1:         sources(stream, script("v1-poll", full("", "a=1"), directive(second))),
		})
		s.is("initializing on v1-stream").at(minute).is("valid ready on v1-poll")
		assert.Zero(t, s.Status().RecoversAt)
		s.then(stream, full("", "a=2")).at(time.Hour).is("valid ready on v1-stream").holds("a=2")
	})

	story(t, "they can be exhausted", func(t *testing.T) {
		s := play(t, config{FDv1: sources(script("v1", end(errForbidden)))})
		require.True(t, s.returned())
		require.ErrorIs(t, s.err, flagpipe.ErrExhausted)
	})
}
