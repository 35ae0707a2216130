package flagpipe_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

// These tests show that a user's source, and a user's Config, can be all that a built-in one is.

func wrapping(wrap func(pipeline.Source) pipeline.Source) func(*config) {
	return func(cfg *config) {
		for _, list := range [][]pipeline.Source{cfg.Initializers, cfg.Synchronizers, cfg.FDv1} {
			for i, source := range list {
				list[i] = wrap(source)
			}
		}
	}
}

func passThrough(source pipeline.Source) pipeline.Source {
	return pipeline.NewSource(source.Name(), source.Run)
}

func copyExportedFields(cfg *config) {
	var fresh config
	from, to := reflect.ValueOf(cfg).Elem(), reflect.ValueOf(&fresh).Elem()
	for i := range from.NumField() {
		if to.Field(i).CanSet() {
			to.Field(i).Set(from.Field(i))
		}
	}
	*cfg = fresh
}

func randomReply(random *rand.Rand) sim.Reply {
	replies := []sim.Reply{
		{}, {}, {Refuse: true}, {Status: 401}, {Status: 404}, {Status: 404}, {Status: 414}, {Status: 502}, {Status: 503},
		{Status: 429, Header: http.Header{"Retry-After": {"90"}}}, {Delay: 12 * second}, {Transfer: 47 * second},
		{Header: sim.Directive("200")}, {Instead: sim.Garbage}, {Instead: sim.Stall}, {After: sim.Cut},
		{Header: http.Header{"X-Flagpipe-Freshness": {"age=1000 cut-off"}}},
	}
	reply := replies[random.IntN(len(replies))]
	reply.Delay += time.Duration(1 + random.IntN(1e6)) // so that an answer never ties with a timer
	return reply
}

// transcript plays a seeded schedule of faults and key changes, and returns the requests and the history.
func transcript(t *testing.T, seed uint64, adjust func(*config)) (lines []string) {
	synctest.Test(t, func(t *testing.T) {
		random, key := rand.New(rand.NewPCG(seed, 0)), startingKey()
		phase := func() answers {
			replies := map[string]sim.Reply{}
			for _, route := range []string{sim.Stream, sim.Poll, sim.FDv1Stream, sim.FDv1Poll} {
				replies[route] = randomReply(random)
			}
			return func(r sim.Request) sim.Reply { return replies[r.Route] }
		}
		options := flagpipe.Options{Mode: modes[max(random.IntN(7)-3, 0)], PollInterval: 2 * minute, HeaderTimeout: 9 * second, SDKKeyFunc: key.get}
		s := serve(t, options, phase(), func(cfg *config) { cfg.JitterSeed = seed }, adjust)
		for range 6 {
			s.at(time.Since(s.began) + time.Duration(random.Int64N(int64(20*minute))))
			key.set([]string{oldKey, oldKey, newKey}[random.IntN(3)])
			s.server.Answer(phase())
			s.server.Disturb(sim.Cut, "")
			s.server.Change()
		}
		s.at(time.Since(s.began) + minute)
		for _, r := range s.requests(0) {
			lines = append(lines, fmt.Sprint(r))
		}
		for _, e := range s.History() {
			lines = append(lines, fmt.Sprint(e.Time, e.Source, e))
		}
	})
	return lines
}

func TestAWrappedOrCopiedPresetBehavesAsThePlainOne(t *testing.T) {
	intercepted := func(source pipeline.Source) pipeline.Source {
		return pipeline.Intercept(source, func(r result) result { return r })
	}
	var compared int
	for seed := uint64(1); seed <= 60; seed++ {
		plain := transcript(t, seed, func(*config) {})
		compared += len(plain)
		for name, adjust := range map[string]func(*config){
			"wrapped": wrapping(passThrough), "intercepted": wrapping(intercepted), "copied": copyExportedFields,
		} {
			require.Equal(t, plain, transcript(t, seed, adjust), "seed %d, %s", seed, name)
		}
	}
	assert.Greater(t, compared, 3000)
}

func TestThePresetsStandby(t *testing.T) {
	onlyAll := on(sim.Reply{Status: 404}, sim.Stream, sim.Poll, sim.FDv1Poll)

	for name, adjust := range map[string]func(*config){
		"after": func(cfg *config) { cfg.Synchronizers = append(cfg.Synchronizers, script("mine", failures(99)...)) },
		"before": func(cfg *config) {
			cfg.Synchronizers = slices.Insert(cfg.Synchronizers, 0, sources(script("mine", failures(99)...))...)
		},
	} {
		story(t, "loads with one more synchronizer "+name+" the preset's", func(t *testing.T) {
			s := serve(t, flagpipe.Options{}, onlyAll, adjust)
			s.at(11 * second).is("valid ready on fdv1-stream")
		})
	}

	story(t, "goes through a decorator", func(t *testing.T) {
		var runs atomic.Int64
		s := serve(t, flagpipe.Options{}, onlyAll, wrapping(func(source pipeline.Source) pipeline.Source {
			return pipeline.NewSource(source.Name(), func(ctx context.Context, req pipeline.Request, out chan<- result) error {
				runs.Add(1)
				return source.Run(ctx, req, out)
			})
		}))
		assert.Len(t, s.at(time.Hour).is("valid ready on fdv1-stream").Status().Sources, 5)
		assert.Len(t, s.requests(0), int(runs.Load()))
	})

	story(t, "is gone once the lists are replaced", func(t *testing.T) {
		notFound := pipeline.Terminal(&transport.StatusError{Code: 404})
		s := serve(t, flagpipe.Options{}, onlyAll, func(cfg *config) {
			cfg.Initializers, cfg.FDv1 = nil, sources(script("v1"))
			cfg.Synchronizers = sources(script("one", end(notFound)), script("two", end(notFound)))
		})
		require.ErrorIs(t, s.WaitReady(t.Context()), flagpipe.ErrExhausted)
		assert.Empty(t, s.requests(0))
	})

	story(t, "runs in neither an outage nor a fallback", func(t *testing.T) {
		s := failing(t, flagpipe.Options{}, always(sim.Reply{Status: 503}))
		require.NoError(t, s.at(time.Hour).FallBack(t.Context(), time.Hour))
		s.at(2 * time.Hour)
		assert.NotEmpty(t, s.requests(0, sim.FDv1Poll))
		assert.Empty(t, s.requests(0, sim.FDv1Stream))
	})
}

func TestAUsersPoller(t *testing.T) {
	story(t, "asks a failing server no more often than a healthy one", func(t *testing.T) {
		var selectors []string
		s := play(t, config{Synchronizers: sources(pipeline.NewPoller("mine", 5*minute, func(_ context.Context, req pipeline.Request) (result, error) {
			if selectors = append(selectors, req.Selector.State); len(selectors) > 2 {
				return result{}, errDown
			}
			return result{Data: changeSet(pipeline.Full, fmt.Sprint("s", len(selectors)), "a=1")}, nil
		}))})
		s.at(time.Hour).is("interrupted ready on mine").stop()
		assert.Equal(t, []string{"", "s1", "s2", "s2"}, selectors[:4])
		assert.InDelta(t, 12, len(selectors), 1)
	})

	story(t, "is not Valid for good if its fetch hangs", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(pipeline.NewPoller("mine", minute, func(ctx context.Context, req pipeline.Request) (result, error) {
			if req.Selector.State != "" {
				<-ctx.Done()
			}
			return result{Data: changeSet(pipeline.Full, "s1")}, ctx.Err()
		}))})
		s.at(11*minute - tick).is("valid ready on mine").at(11 * minute).is("interrupted ready on mine")
	})
}

func TestAUsersSourceAndTheKey(t *testing.T) {
	story(t, "it is masked in the source's errors, a new one too", func(t *testing.T) {
		key := startingKey()
		leaky := pipeline.NewSource("mine", func(ctx context.Context, _ pipeline.Request, out chan<- result) error {
			key.set(newKey)
			_ = pipeline.Send(ctx, out, result{Err: fmt.Errorf("riding out %s", oldKey)})
			_ = pipeline.Send(ctx, out, result{Data: changeSet(pipeline.Full, ""), CutOff: fmt.Errorf("cut off %s", newKey)})
			panic(newKey)
		})
		s := serve(t, flagpipe.Options{SDKKeyFunc: key.get}, healthy, func(cfg *config) {
			cfg.Initializers, cfg.Synchronizers = nil, sources(leaky)
			cfg.Overrides = script("overrides", end(fmt.Errorf("GET /?key=%s", oldKey)))
		})
		s.stop()
		shown := fmt.Sprint(s.Status(), s.history(), &s.logs)
		assert.NotContains(t, shown, "-secret")
		for _, text := range []string{"riding out ", "cut off ", "panic: ", "key="} {
			assert.Contains(t, shown, text+"[redacted]")
		}
	})

	story(t, "a decorator does not learn it", func(t *testing.T) {
		var seen strings.Builder
		s := serve(t, flagpipe.Options{SDKKeyFunc: startingKey().get}, healthy, wrapping(func(source pipeline.Source) pipeline.Source {
			return pipeline.NewSource(source.Name(), func(ctx context.Context, req pipeline.Request, out chan<- result) error {
				fmt.Fprintf(&seen, "%+v", req)
				return pipeline.Intercept(source, func(r result) result {
					fmt.Fprintf(&seen, "%+v", r)
					return r
				}).Run(ctx, req, out)
			})
		}))
		s.stop()
		assert.Contains(t, seen.String(), "Selector")
		assert.NotContains(t, seen.String(), oldKey)
	})
}

func TestAStageThatKeepsRejecting(t *testing.T) {
	for _, mode := range modes {
		story(t, fmt.Sprint("costs few downloads in mode ", mode), func(t *testing.T) {
			var corrected atomic.Bool
			s := serve(t, flagpipe.Options{Mode: mode}, healthy, func(cfg *config) {
				cfg.Stages = []pipeline.Stage{func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
					if in.Held.Len() > 0 && in.Set.Intent != pipeline.None && !corrected.Load() {
						return in.Set, errDown
					}
					return in.Set, nil
				}}
			})
			s.at(second)
			s.server.Change()
			rejections := s.at(time.Hour).Status().Counts.Rejections
			assert.LessOrEqual(t, len(s.requests(second)), 30)
			assert.InDelta(t, len(s.requests(second)), rejections, 1)

			corrected.Store(true)
			assert.Equal(t, flagpipe.Valid, s.at(time.Hour+5*minute).Status().State)
			assert.Equal(t, 2, s.version())
		})
	}
}

func TestCurrentGivesASnapshotWithItsStatus(t *testing.T) {
	const changes = 2000
	sets := make(chan *pipeline.ChangeSet)
	c, err := flagpipe.New(config{Synchronizers: sources(loading(sets)), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		for n := 1; n <= changes; n++ {
			sets <- changeSet(pipeline.Full, "", fmt.Sprint("a=", n))
		}
	}()
	ran := make(chan error)
	go func() { ran <- c.Run(ctx) }()
	for version := 0; version < changes; {
		data, status := c.Current()
		item, _ := data.Get(pipeline.KindFlag, "a")
		version = item.Version
		require.EqualValues(t, version, status.Counts.ChangeSets)
	}
	stop()
	require.NoError(t, <-ran)
}
