package flagpipe_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

// failing lets the pipeline run for a minute, then breaks its stream and answers so.
func failing(t *testing.T, options flagpipe.Options, answer answers, adjust ...func(*config)) served {
	s := serve(t, options, healthy, adjust...)
	s.at(minute + tick)
	s.server.Answer(answer)
	s.server.Disturb(sim.Cut, "")
	s.server.Change()
	return s
}

func toSelectors(status int) answers {
	return func(r sim.Request) sim.Reply {
		if r.Basis != "" {
			return sim.Reply{Status: status}
		}
		return sim.Reply{}
	}
}

func TestASelectorThatTheServerFailsOn(t *testing.T) {
	for _, mode := range []flagpipe.Mode{flagpipe.ModeStreaming, flagpipe.ModePolling} {
		for _, status := range []int{400, 414, 431} {
			story(t, fmt.Sprint("is dropped after a ", status, " in mode ", mode), func(t *testing.T) {
				s := failing(t, flagpipe.Options{Mode: mode}, toSelectors(status))
				s.at(2*minute + 10*second).standings("available available")
				assert.Equal(t, []string{"1", ""}, bases(s.requests(minute + tick))[:2])
				assert.Equal(t, 2, s.version())
			})
		}
		story(t, fmt.Sprint("is left out once after each ten 5xx in mode ", mode), func(t *testing.T) {
			s := failing(t, flagpipe.Options{Mode: mode}, always(sim.Reply{Status: 500}))
			s.at(time.Hour)
			sent := bases(s.requests(minute + tick))
			assert.Equal(t, slices.Concat(slices.Repeat([]string{"1"}, 10), []string{""}, slices.Repeat([]string{"1"}, 9), []string{""}), sent[:21])
		})
	}

	story(t, "is got past in the default mode too", func(t *testing.T) {
		s := failing(t, flagpipe.Options{}, toSelectors(500))
		s.at(15 * minute)
		assert.Equal(t, 2, s.version())
	})

	story(t, "or if it breaks off every transfer from it", func(t *testing.T) {
		s := failing(t, flagpipe.Options{Mode: flagpipe.ModeStreaming}, func(r sim.Request) sim.Reply {
			return map[bool]sim.Reply{true: {Instead: sim.Stall}}[r.Basis != ""]
		})
		s.at(time.Hour)
		assert.Len(t, s.requests(minute+tick), 11)
		assert.Equal(t, 2, s.version())
	})

	story(t, "is kept through a short outage", func(t *testing.T) {
		s := failing(t, flagpipe.Options{}, always(sim.Reply{Status: 503}))
		s.at(2 * minute)
		s.server.Answer(healthy)
		s.at(3 * minute).is("valid ready on stream")
		assert.NotContains(t, bases(s.requests(minute)), "")
	})

	story(t, "is not to blame for a 414 to a request without one", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, always(sim.Reply{Status: 414}))
		require.ErrorIs(t, s.WaitReady(t.Context()), flagpipe.ErrExhausted)
	})
}

func TestThePresetRetriesRetiredSources(t *testing.T) {
	for _, status := range []int{401, 403, 404, 407, 421} {
		for _, mode := range modes {
			story(t, fmt.Sprint("after two minutes of ", status, " in mode ", mode), func(t *testing.T) {
				s := failing(t, flagpipe.Options{Mode: mode}, always(sim.Reply{Status: status}))
				s.at(3 * minute).is("interrupted ready")
				s.server.Answer(healthy)
				assert.Equal(t, flagpipe.Valid, s.at(7*minute).Status().State)
				assert.Equal(t, 2, s.version())
			})
		}
		story(t, fmt.Sprint("but with no data fails at once on a ", status), func(t *testing.T) {
			s := serve(t, flagpipe.Options{}, always(sim.Reply{Status: status}))
			require.True(t, s.returned())
			require.ErrorIs(t, s.err, flagpipe.ErrExhausted)
		})
	}

	streaming, refusing := flagpipe.Options{Mode: flagpipe.ModeStreaming}, always(sim.Reply{Status: 401})
	story(t, "after 5 minutes, doubling to an hour, less up to half", func(t *testing.T) {
		s := failing(t, streaming, refusing)
		s.at(100 * time.Hour)
		waits := gaps(s.requests(minute))
		for i, wait := range waits {
			most := min(5*minute<<min(i, 5), time.Hour)
			requireWithin(t, most/2, most, wait)
		}
		assert.Less(t, slices.Min(waits[4:]), 36*minute, "jitter spreads a fleet out")
	})

	story(t, "or as RetryRetiredAfter says", func(t *testing.T) {
		s := failing(t, streaming, refusing, func(cfg *config) { cfg.RetryRetiredAfter = minute })
		s.at(5 * minute)
		assert.Equal(t, []time.Duration{minute, minute, minute}, gaps(s.requests(minute)))
	})

	story(t, "and a Config built by hand does not", func(t *testing.T) {
		s := failing(t, streaming, refusing, func(cfg *config) { *cfg = config{Synchronizers: cfg.Synchronizers} })
		s.at(24 * time.Hour).is("off ready")
		assert.Len(t, s.requests(minute), 1)
	})
}

func TestAServerWithoutFDv2(t *testing.T) {
	relayV8 := on(sim.Reply{Status: 404}, sim.Stream, sim.Poll, sim.FDv1Poll)

	story(t, "is streamed from over FDv1, Valid throughout, while FDv2 is tried slowly", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, relayV8)
		s.is("valid ready on fdv1-stream").standings("retired retired available available")
		s.server.Change()
		status := s.at(24 * time.Hour).is("valid ready on fdv1-stream").Status()
		assert.Equal(t, 2, s.version())
		assert.Equal(t, s.began, status.Since)
		assert.Equal(t, monitor.Counts{ChangeSets: status.Counts.ChangeSets, Errors: 1}, status.Counts, "only the initializer's 404 counts")
		assert.Len(t, s.logs.Warnings(), 1)
		assert.InDelta(t, 36, len(s.requests(0, sim.Stream)), 14)
		assert.Len(t, s.requests(0, sim.FDv1Stream), len(s.requests(0, sim.Stream)), "one break serves both FDv2 routes")

		s.server.Answer(healthy)
		s.at(25 * time.Hour).is("valid ready on stream")
		assert.Len(t, s.Status().Sources, 4)
	})

	story(t, "also if it loses FDv2 later", func(t *testing.T) {
		s := failing(t, flagpipe.Options{}, relayV8)
		s.at(minute + 2*second).is("valid ready on fdv1-stream")
	})

	story(t, "but not unless every refusal is a 404", func(t *testing.T) {
		s := serve(t, flagpipe.Options{}, func(r sim.Request) sim.Reply {
			return sim.Reply{Status: map[string]int{sim.Stream: 403, sim.Poll: 404}[r.Route]}
		})
		require.ErrorIs(t, s.WaitReady(t.Context()), flagpipe.ErrExhausted)
	})

	for _, options := range []flagpipe.Options{{FDv1: flagpipe.FDv1None}, {Mode: flagpipe.ModeStreaming}, {Mode: flagpipe.ModePolling}} {
		story(t, fmt.Sprint("nor with ", options.Mode, options.FDv1), func(t *testing.T) {
			err := serve(t, options, relayV8).WaitReady(t.Context())
			require.ErrorIs(t, err, flagpipe.ErrExhausted)
			require.ErrorContains(t, err, "works in mode fdv1")
		})
	}

	story(t, "and a user in mode fdv1 is not told to use it", func(t *testing.T) {
		err := serve(t, flagpipe.Options{Mode: flagpipe.ModeFDv1}, always(sim.Reply{Status: 404})).WaitReady(t.Context())
		require.ErrorContains(t, err, "HTTP 404")
		assert.NotContains(t, err.Error(), "mode")
	})
}

func TestAFailingPollKeepsItsInterval(t *testing.T) {
	shedding := always(sim.Reply{Status: 503})

	story(t, "once it has delivered", func(t *testing.T) {
		s := failing(t, flagpipe.Options{Mode: flagpipe.ModePolling}, shedding)
		s.at(time.Hour)
		waits := gaps(s.requests(0))
		requireWithin(t, 30*second, 36*second, slices.Min(waits))
		requireWithin(t, 30*second, 36*second, slices.Max(waits))
	})

	story(t, "also if a stage rejects what it brings", func(t *testing.T) {
		s := failing(t, flagpipe.Options{Mode: flagpipe.ModePolling}, healthy, func(cfg *config) {
			cfg.Stages = []pipeline.Stage{func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
				if in.Set.Selector.Version > 1 {
					return in.Set, errDown
				}
				return in.Set, nil
			}}
		})
		s.at(10 * minute).is("interrupted ready on poll")
		assert.GreaterOrEqual(t, slices.Min(gaps(s.requests(0))), 30*second)
	})

	story(t, "and before that backs off up to it", func(t *testing.T) {
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModePolling, PollInterval: 5 * minute}, shedding)
		s.at(2 * time.Hour)
		for i, wait := range gaps(s.requests(0)) {
			most := min(second<<min(i, 10), 5*minute)
			requireWithin(t, most/2, most, wait)
		}
	})

	story(t, "but a fallback and a recovery start it at once", func(t *testing.T) {
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModePolling}, on(sim.Reply{Header: sim.Directive("5")}, sim.Poll))
		s.at(second)
		s.server.Answer(func(r sim.Request) sim.Reply {
			if r.Route == sim.Poll {
				return sim.Reply{Status: 503, Header: sim.Directive("5")}
			}
			return sim.Reply{Status: 503}
		})
		s.at(20 * second)
		for _, route := range []string{sim.Poll, sim.FDv1Poll} {
			assert.Equal(t, slices.Repeat([]time.Duration{5 * second}, 4), gaps(s.requests(0, route)), route)
		}
	})
}

func TestAStageCannotRetireASource(t *testing.T) {
	for _, role := range []string{"initializer", "synchronizer", "fdv1"} {
		story(t, role, func(t *testing.T) {
			refusal := pipeline.Terminal(&transport.StatusError{Code: 404})
			source := script("source", send(result{Data: changeSet(pipeline.Full, "bad"), Fallback: map[string]*pipeline.Directive{"fdv1": ttl(minute)}[role]}))
			cfg := map[string]config{
				"initializer":  {Initializers: sources(source), Synchronizers: sources(script("v2"))},
				"synchronizer": {Synchronizers: sources(source)},
				"fdv1":         {FDv1: sources(source)},
			}[role]
			cfg.Stages = []pipeline.Stage{func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) { return in.Set, refusal }}
			status := play(t, cfg).Status()
			require.ErrorIs(t, status.LastError, refusal)
			assert.Equal(t, monitor.Available, status.Sources[0].Standing)
		})
	}
}
