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
	"github.com/flagpipe/flagpipe/pipeline"
)

func TestAStalledTransferFailsTheAttempt(t *testing.T) {
	for _, fault := range []sim.Fault{sim.Stall, sim.Abort, sim.Errors} {
		for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeFDv1} {
			story(t, fmt.Sprint(fault, " in mode ", mode), func(t *testing.T) {
				s := serve(t, flagpipe.Options{Mode: mode}, healthy)
				s.at(time.Hour + second)
				s.server.Disturb(fault, "")
				s.server.Change()
				assert.Equal(t, flagpipe.Valid, s.at(time.Hour+61*second-tick).Status().State)
				status := s.at(time.Hour + 61*second).Status()
				assert.Equal(t, flagpipe.Interrupted, status.State)
				require.ErrorContains(t, status.LastError, "a transfer made no progress within 1m0s")
				assert.Equal(t, flagpipe.Valid, s.at(time.Hour+62*second).Status().State)
				assert.Equal(t, 2, s.version())
			})
		}
	}
}

func TestErrorEventsKeepNoStreamAlive(t *testing.T) {
	for fault, test := range map[sim.Fault]struct {
		after time.Duration
		want  string
	}{
		sim.Noise: {5 * minute, "nothing but errors within 5m0s"},
		sim.Drops: {65 * second, "has been dropping its transfer for 1m0s"},
	} {
		story(t, string(fault), func(t *testing.T) {
			s := serve(t, flagpipe.Options{}, healthy)
			s.server.Disturb(fault, "")
			s.at(test.after - tick).is("valid ready on stream")
			require.ErrorContains(t, s.at(test.after).is("interrupted ready on stream").Status().LastError, test.want)
		})
	}
}

func TestASilentAttemptIsRestarted(t *testing.T) {
	story(t, "if it is the only synchronizer, with twice the time each time", func(t *testing.T) {
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModeStreaming}, always(sim.Reply{Instead: sim.Beats}))
		s.at(10*second - tick).is("initializing on stream")
		require.ErrorContains(t, s.at(10*second).is("interrupted on stream").Status().LastError, "delivered nothing in 10s")
		s.at(24 * time.Hour)
		for i, gap := range gaps(s.requests(0)) {
			allowed := min(10*second<<min(i, 10), 10*minute)
			requireWithin(t, allowed, allowed+30*second, gap)
		}
		s.server.Answer(healthy)
		s.at(24*time.Hour + 11*minute).is("valid ready on stream")
	})

	story(t, "if it is an FDv1 source's, which hands over", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", directive(time.Hour))), FDv1: sources(script("silent"), script("spare", full("")))})
		s.at(11 * second).is("valid ready fallback on spare")
	})

	story(t, "and a custom source that is only slow still starts", func(t *testing.T) {
		slow := script("slow", sleep(time.Hour), full("s1"))
		play(t, config{Synchronizers: sources(slow)}).at(3 * time.Hour).is("valid ready on slow")
		assert.Len(t, slow.Attempts(), 10)
	})

	story(t, "but not one that is riding out an error", func(t *testing.T) {
		riding := script("riding", send(result{Err: errDown}))
		play(t, config{Synchronizers: sources(riding)}).at(time.Hour)
		assert.Len(t, riding.Attempts(), 1)
	})
}

func TestASlowPayloadTakesOneRequest(t *testing.T) {
	for _, mode := range modes {
		for _, takes := range []time.Duration{11 * second, 125 * second, 9 * minute} {
			story(t, fmt.Sprint(takes, " in mode ", mode), func(t *testing.T) {
				s := serve(t, flagpipe.Options{Mode: mode}, always(sim.Reply{Transfer: takes}))
				assert.Equal(t, flagpipe.Initializing, s.at(takes-time.Millisecond).Status().State)
				assert.Len(t, s.requests(0), 1)
				assert.Equal(t, flagpipe.Valid, s.at(takes).Status().State)
			})
		}
		story(t, fmt.Sprint("but has 10 minutes in all, in mode ", mode), func(t *testing.T) {
			s := serve(t, flagpipe.Options{Mode: mode}, always(sim.Reply{Instead: sim.Endless}))
			require.NoError(t, s.at(10*minute-tick).Status().LastError)
			require.Error(t, s.at(10*minute).Status().LastError)
		})
	}

	story(t, "on a secondary too, however soon the return is due", func(t *testing.T) {
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModeFDv1}, func(r sim.Request) sim.Reply {
			return sim.Reply{Refuse: r.Route == sim.FDv1Stream, Transfer: 9 * minute}
		})
		assert.True(t, s.at(10*minute).Status().Ready)
	})

	for _, fault := range []sim.Fault{sim.Beats, sim.Errors} {
		story(t, "and this is no progress: "+string(fault), func(t *testing.T) {
			s := serve(t, flagpipe.Options{}, func(r sim.Request) sim.Reply {
				return map[string]sim.Reply{sim.Poll: {Status: 500}, sim.Stream: {Instead: fault}}[r.Route]
			})
			s.at(10 * second).is("interrupted on poll")
		})
	}
}

func TestACustomSourceReportsProgress(t *testing.T) {
	transferring := func(length time.Duration) pipeline.Source {
		return pipeline.NewSource("custom", func(ctx context.Context, req pipeline.Request, out chan<- result) error {
			for began := time.Now(); time.Since(began) < length; pipeline.Progress(ctx) {
				select {
				case <-time.After(5 * second):
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return script("", full("s1")).Run(ctx, req, out)
		})
	}
	story(t, "which defers the failover", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(transferring(5*minute), script("spare"))})
		s.at(5*minute - tick).is("initializing on custom").at(5 * minute).is("valid ready on custom")
	})
	story(t, "for 10 minutes from the first report", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(transferring(time.Hour), script("spare"))})
		s.at(10*minute + 5*second - tick).is("initializing on custom").at(10*minute + 5*second).is("interrupted on spare")
	})
}

func TestTheWaitForHeaders(t *testing.T) {
	late := always(sim.Reply{Delay: 11 * second})
	for _, mode := range modes {
		story(t, fmt.Sprint("follows StartTimeout in mode ", mode), func(t *testing.T) {
			s := serve(t, flagpipe.Options{Mode: mode}, late, func(cfg *config) { cfg.StartTimeout = 30 * second })
			assert.Equal(t, flagpipe.Valid, s.at(11*second).Status().State)
		})
		story(t, fmt.Sprint("is a setting in mode ", mode), func(t *testing.T) {
			s := serve(t, flagpipe.Options{Mode: mode, HeaderTimeout: 30 * second}, late)
			assert.Equal(t, flagpipe.Valid, s.at(11*second).Status().State)
		})
	}
	story(t, "may be lowered", func(t *testing.T) {
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModeStreaming, HeaderTimeout: second}, late)
		require.ErrorContains(t, s.at(second).Status().LastError, "no response within 1s")
	})
}

func TestShortTTLs(t *testing.T) {
	directing := func(ttl string, fdv1 sim.Reply) answers {
		return func(r sim.Request) sim.Reply {
			if r.Route == sim.FDv1Poll {
				return fdv1
			}
			return sim.Reply{Instead: sim.Goodbye, TTL: ttl}
		}
	}
	running := func(t *testing.T, then answers, ttl string) served {
		s := serve(t, flagpipe.Options{}, healthy)
		s.at(minute)
		s.server.Answer(then)
		s.server.Disturb(sim.Goodbye, ttl)
		s.server.Change()
		return s
	}

	story(t, "after a round that delivered nothing, recovery waits for FDv1", func(t *testing.T) {
		s := running(t, directing("1", sim.Reply{Transfer: 2 * second}), "1")
		s.at(minute + 3*second - tick).is("valid ready fallback on fdv1-poll")
		assert.Equal(t, 1, s.version())
		s.at(minute + 3*second)
		assert.Equal(t, 2, s.version())
		assert.Equal(t, s.began.Add(minute+4*second), s.Status().RecoversAt, "FDv1 has delivered, so the next TTL is exact")
	})

	story(t, "for 10 minutes at most", func(t *testing.T) {
		v1 := pipeline.NewSource("v1", func(ctx context.Context, _ pipeline.Request, _ chan<- result) error {
			<-ctx.Done()
			return nil
		})
		v2 := script("v2", directive(second), directive(second), full("s1"))
		s := play(t, config{Synchronizers: sources(v2), FDv1: sources(v1), StartTimeout: time.Hour}).at(time.Hour)
		assert.Equal(t, []time.Duration{0, second, 2*second + 10*minute}, s.starts(v2))
	})

	story(t, "or until FDv1 fails", func(t *testing.T) {
		v2 := script("v2", directive(second), directive(second), full("s1"))
		s := play(t, config{Synchronizers: sources(v2), FDv1: sources(script("v1", sleep(5*second), end(errDown)))}).at(minute)
		assert.Equal(t, []time.Duration{0, second, 6 * second}, s.starts(v2))
	})

	story(t, "planned switches do not restart the clock of silence", func(t *testing.T) {
		s := running(t, directing("4", sim.Reply{Delay: sim.Forever}), "4")
		assert.Equal(t, flagpipe.Valid, s.at(minute+10*second-tick).Status().State)
		assert.Equal(t, flagpipe.Interrupted, s.at(minute+10*second).Status().State)
		require.ErrorContains(t, s.Status().LastError, "delivered in 10s")
	})

	story(t, "recoveries are at least a second apart", func(t *testing.T) {
		s := running(t, directing("0.001", sim.Reply{}), "0.001")
		s.at(2 * minute)
		recoveries := s.requests(minute, sim.Stream)
		assert.Equal(t, time.Millisecond, recoveries[0].At.Sub(s.began)-minute)
		assert.Equal(t, slices.Repeat([]time.Duration{second}, 59), gaps(recoveries))
	})
}
