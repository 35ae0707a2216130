package flagpipe_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

func TestOneWriter(t *testing.T) {
	story(t, "a successor waits for its predecessor to return", func(t *testing.T) {
		v1 := script("v1", full("", "a=2"))
		s := play(t, config{
			Synchronizers: sources(slowToStop(script("v2", full("s1", "a=1"), directive(minute)), 3*second)),
			FDv1:          sources(v1),
		})
		s.at(3*second - tick).holds("a=1")
		require.Empty(t, v1.Attempts())
		s.at(3 * second).holds("a=2")
	})

	story(t, "what a detached source sends or returns does not count", func(t *testing.T) {
		late := pipeline.NewSource("v2", func(ctx context.Context, _ pipeline.Request, out chan<- result) error {
			out <- result{Data: changeSet(pipeline.Full, "s1", "a=1"), Fallback: ttl(minute)}
			<-ctx.Done()
			select {
			case out <- result{Data: changeSet(pipeline.Full, "s2", "late=1")}:
			case <-time.After(second):
			}
			return errForbidden
		})
		s := play(t, config{Synchronizers: sources(late), FDv1: sources(script("v1"))})
		s.at(2 * second).is("valid ready fallback on v1").holds("a=1").standings("suspended available")
		require.NoError(t, s.Status().LastError)
	})

	story(t, "a source is detached even when nothing replaces it", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"), directive(minute))
		play(t, config{Synchronizers: sources(v2)})
		require.NotZero(t, v2.Attempts()[0].Ended)
	})

	story(t, "a source that ignores its context is abandoned after 5s, for good", func(t *testing.T) {
		stuck, v1 := script("stuck", directive(minute)), script("v1", full("", "a=1"))
		s := play(t, config{
			Synchronizers:     sources(slowToStop(stuck, 20*second), script("other", full("s1", "a=2"))),
			FDv1:              sources(v1),
			RetryRetiredAfter: second,
		})
		s.at(time.Hour).is("valid ready on other").standings("retired available available")
		assert.Equal(t, []time.Duration{5 * second}, s.starts(v1))
		assert.Len(t, stuck.Attempts(), 1)
		assert.Len(t, s.logs.With("source abandoned"), 1)
	})

	story(t, "a source abandoned while it is still the chosen one hands over", func(t *testing.T) {
		stuck := slowToStop(script("stuck", partial("s1", "a=1")), 20*second)
		s := play(t, config{Synchronizers: sources(stuck, script("other", full("s1", "a=2")))})
		s.at(5 * second).is("valid ready on other").standings("retired available").at(minute)
	})

	story(t, "a source that closes the channel has failed", func(t *testing.T) {
		rude := pipeline.NewSource("rude", func(ctx context.Context, _ pipeline.Request, out chan<- result) error {
			close(out)
			<-ctx.Done()
			return nil
		})
		s := play(t, config{Synchronizers: sources(rude)}).is("interrupted on rude")
		require.ErrorContains(t, s.Status().LastError, "closed")
	})
}

func TestStop(t *testing.T) {
	story(t, "it reports Off, ends the source and keeps the data", func(t *testing.T) {
		v1 := script("v1", full("", "a=1"))
		s := play(t, config{Synchronizers: sources(script("v2", directive(minute))), FDv1: sources(v1)})
		s.stop()
		s.is("off ready").holds("a=1")
		assert.Zero(t, s.Status().RecoversAt)
		assert.NotZero(t, v1.Attempts()[0].Ended)
		assert.Zero(t, time.Since(s.began))
	})

	story(t, "nothing starts on a context that has ended", func(t *testing.T) {
		source := script("v2", full("s1", "a=1"))
		s := stage(t, config{Synchronizers: sources(source)})
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, s.Run(ctx))
		s.is("off").holds("")
		assert.Empty(t, source.Attempts())
	})

	story(t, "a change set that is in a stage is not applied", func(t *testing.T) {
		slow := func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
			time.Sleep(second)
			return in.Set, nil
		}
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"))), Stages: []pipeline.Stage{slow}})
		s.stop()
		s.is("off").holds("")
		assert.NoError(t, s.Status().LastError)
	})

	story(t, "a successor does not start once it is stopping", func(t *testing.T) {
		v1 := script("v1")
		s := play(t, config{Synchronizers: sources(slowToStop(script("v2", directive(minute)), second)), FDv1: sources(v1)})
		s.stop()
		assert.Empty(t, v1.Attempts())
		assert.Equal(t, second, time.Since(s.began), "Run waits for the source")
	})

	story(t, "a stuck source holds it up for 5s only", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(slowToStop(script("v2"), minute))})
		s.stop()
		assert.Equal(t, 5*second, time.Since(s.began))
		s.at(minute)
	})

	story(t, "a second Run is an error, during the first or after it", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1")))})
		require.ErrorContains(t, s.Run(t.Context()), "already")
		s.is("valid ready on v2").stop()
		require.ErrorContains(t, s.Run(t.Context()), "already")
	})
}

func TestPanics(t *testing.T) {
	story(t, "in a source", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(pipeline.NewSource("v2",
			func(context.Context, pipeline.Request, chan<- result) error { panic("oops") }))})
		s.is("interrupted on v2")
		require.EqualError(t, s.Status().LastError, "v2: panic: oops")
		require.Contains(t, s.logs.With("panic recovered")[0], "composite_test.go")
	})

	story(t, "in a stage", func(t *testing.T) {
		s := play(t, config{
			Synchronizers: sources(script("v2", full("s1", "a=1"))),
			Stages:        []pipeline.Stage{func(context.Context, pipeline.StageInput) (pipeline.ChangeSet, error) { panic("oops") }},
		})
		s.is("interrupted on v2").holds("")
		require.ErrorContains(t, s.Status().LastError, "panic: oops")
		require.Contains(t, s.logs.With("panic recovered")[0], "composite_test.go")
	})

	story(t, "a source's goroutine that exits is an error too", func(t *testing.T) {
		play(t, config{Synchronizers: sources(pipeline.NewSource("v2", func(context.Context, pipeline.Request, chan<- result) error {
			runtime.Goexit()
			return nil
		}))}).is("interrupted on v2")
	})
}

func TestWaitReady(t *testing.T) {
	story(t, "any number of callers, before, during and after Run", func(t *testing.T) {
		s := stage(t, config{Synchronizers: sources(script("v2", sleep(second), full("s1", "a=1")))})
		errs := make(chan error, 3)
		for range cap(errs) {
			go func() { errs <- s.WaitReady(t.Context()) }()
		}
		s.run().at(second - tick)
		require.Empty(t, errs)
		for range cap(errs) {
			require.NoError(t, <-errs)
		}
		s.holds("a=1").stop()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, s.WaitReady(ended))
	})

	story(t, "its time-out carries the last source error", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", end(errDown)))})
		ctx, cancel := context.WithTimeout(t.Context(), second)
		defer cancel()
		err := s.WaitReady(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, errDown)
	})

	story(t, "it fails when Run ends without data", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2"))})
		errs := make(chan error, 1)
		go func() { errs <- s.WaitReady(t.Context()) }()
		synctest.Wait()
		s.stop()
		require.ErrorContains(t, <-errs, "no data: stopped")
	})
}

func TestNewRefusesABadConfig(t *testing.T) {
	one := sources(script("v2"))
	for want, cfg := range map[string]config{
		"no source":                     {},
		"nil source":                    {Synchronizers: one, FDv1: sources(nil)},
		"nil stage":                     {Synchronizers: one, Stages: []pipeline.Stage{nil}},
		"StartTimeout is negative":      {Synchronizers: one, StartTimeout: -1},
		"ReadyGrace is negative":        {Synchronizers: one, ReadyGrace: -1},
		"FailoverAfter is negative":     {Synchronizers: one, FailoverAfter: -1},
		"ReturnAfter is negative":       {Synchronizers: one, ReturnAfter: -1},
		"RetryRetiredAfter is negative": {Synchronizers: one, RetryRetiredAfter: -1},
		"MinBackoff is negative":        {Synchronizers: one, MinBackoff: -1},
		"MaxBackoff is negative":        {Synchronizers: one, MaxBackoff: -1},
		"MaxAge is negative":            {Synchronizers: one, Cache: flagpipe.Cache{MaxAge: -1}},
		"is above MaxBackoff":           {Synchronizers: one, MinBackoff: minute, MaxBackoff: second},
	} {
		_, err := flagpipe.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}
