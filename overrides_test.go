package flagpipe_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

func TestOverrides(t *testing.T) {
	story(t, "wait for data, and hide no outage", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", failures(9)...)), Overrides: script("file", full("o1", "a=9"))})
		status := s.at(minute).is("interrupted on v2").holds("a=9").Status()
		assert.Zero(t, status.ConfirmedAt)
		assert.Zero(t, status.Counts.ChangeSets)
		assert.Equal(t, flagpipe.OverrideStatus{Waiting: []pipeline.ItemID{{Kind: pipeline.KindFlag, Key: "a"}}, Loaded: true, ChangedAt: s.began}, status.Overrides)
		assert.Contains(t, s.logs.With("overrides wait for data")[0], "keys=[flag/a]")
		assert.Empty(t, s.logs.With("in force"))

		require.NoError(t, s.Offer(t.Context(), "store", *changeSet(pipeline.Full, "", "a=1")))
		assert.Equal(t, status.Overrides.Waiting, s.Status().Overrides.Items)
		assert.Contains(t, s.logs.With("level=WARN msg=\"overrides in force\"")[0], "keys=[flag/a]")
	})

	story(t, "win by key, and lifting one brings back the server's latest", func(t *testing.T) {
		v2, file := script("v2", full("s1", "a=5", "b=5")), script("file", full(""))
		s := play(t, config{Synchronizers: sources(v2), Overrides: file})
		updates := s.Watch(t.Context())
		<-updates
		s.then(file, full("", "a=1", "c=1")).holds("a=1 b=5 c=1")
		assert.Equal(t, "a=1 c=1", itemsOf((<-updates).Changes))
		assert.Zero(t, s.Snapshot().Selector())

		s.then(v2, partial("s2", "a=6")).holds("a=1 b=5 c=1")
		hidden := <-updates
		assert.Empty(t, hidden.Changes)
		assert.Equal(t, "a=6 b=5", contentOf(hidden.Snapshot.WithoutOverrides()))

		s.then(file, full("")).holds("a=6 b=5")
		assert.Equal(t, "a=6 -c", itemsOf((<-updates).Changes))
		assert.Equal(t, "s2", s.Snapshot().Selector().State)
		assert.Empty(t, s.Status().Overrides.Items)
	})

	story(t, "reach no stage, cache or request", func(t *testing.T) {
		var seen []string
		look := func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
			held, _ := in.Held.Get(pipeline.KindFlag, "a")
			seen = append(seen, in.Source+" "+string(held.Object))
			return in.Set, nil
		}
		cache, v2 := newCache(t), script("v2", sleep(second), full("s1", "a=1"), end(nil), partial("s2", "b=1"))
		play(t, config{Synchronizers: sources(v2), Overrides: script("file", full("", "a=9")), Stages: []pipeline.Stage{look}, Cache: cache}).
			at(minute).holds("a=9 b=1").stop()
		assert.Equal(t, []string{"v2 ", "v2 1"}, seen)
		assert.Equal(t, []string{"", "s1"}, selectorsSent(v2))
		reopen(t, cache).holds("a=1 b=1")
	})

	for name, fault := range map[string]step{
		"an error":      send(result{Err: errDown}),
		"an end":        end(errDown),
		"invalid data":  send(result{Data: &pipeline.ChangeSet{}}),
		"a cut-off one": send(result{Data: changeSet(pipeline.None, ""), CutOff: errDown}),
	} {
		story(t, "keep the last good set through "+name, func(t *testing.T) {
			file := script("file", full("", "a=9"), fault)
			s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"))), Overrides: file})
			s.at(2 * second).is("valid ready on v2").holds("a=9")
			require.ErrorContains(t, s.Status().Overrides.LastError, "file: ")
			require.NoError(t, s.Status().LastError)
			assert.Len(t, s.logs.With("the last good set stays"), 1)

			s.then(file, full("", "a=8")).holds("a=8")
			require.NoError(t, s.Status().Overrides.LastError)
		})
	}

	story(t, "whose source is silent say so, and hold the start up for 2 s", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1"))), Overrides: script("file")})
		s.at(2*second - tick).is("initializing on v2").at(2 * second).is("valid ready on v2")
		require.ErrorContains(t, s.at(10*second).Status().Overrides.LastError, "delivered nothing in 10s")
		assert.False(t, s.Status().Overrides.Loaded)
	})

	story(t, "order no fallback, and outlast one", func(t *testing.T) {
		s := play(t, config{
			Synchronizers: sources(script("v2", full("s1", "a=1"), sleep(second), directive(minute))), FDv1: sources(script("v1", full("", "a=2"))),
			Overrides: script("file", full("", "a=9"), directive(minute)),
		})
		s.is("valid ready on v2").at(second).is("valid ready fallback on v1").holds("a=9")
	})

	story(t, "are not data to be Ready on", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", sleep(second), end(errForbidden))), Overrides: script("file", full("", "a=9"))})
		require.ErrorIs(t, s.WaitReady(t.Context()), flagpipe.ErrExhausted)
	})
}

func TestOverridesAreSupervisedLikeAnySource(t *testing.T) {
	preset := func(t *testing.T, overrides pipeline.Source) served {
		return serve(t, flagpipe.Options{Overrides: overrides}, healthy)
	}

	story(t, "a 403 does not pin the last set", func(t *testing.T) {
		s := preset(t, script("http", full("", "a=9"), end(errForbidden), full("")))
		assert.Len(t, s.at(2*minute).Status().Overrides.Items, 1)
		assert.Empty(t, s.at(5*minute).Status().Overrides.Items)
		require.NoError(t, s.Status().Overrides.LastError)
	})

	story(t, "nor does it in a Config built by hand, after Refresh", func(t *testing.T) {
		s := play(t, config{
			Synchronizers: sources(script("v2", full("s1"), sleep(time.Hour+second), none())),
			Overrides:     script("http", end(errForbidden), full("", "a=9")),
		})
		require.ErrorIs(t, s.at(time.Hour).Status().Overrides.LastError, errForbidden)
		go func() { _ = s.Refresh(t.Context()) }()
		s.at(time.Hour + second).holds("a=9")
	})

	story(t, "a silent source is restarted", func(t *testing.T) {
		silent := script("http")
		preset(t, silent).at(minute)
		assert.Len(t, silent.Attempts(), 3)
	})

	story(t, "a failing poll keeps its interval", func(t *testing.T) {
		var asked atomic.Int64
		s := preset(t, pipeline.NewPoller("http", 5*minute, func(context.Context, pipeline.Request) (result, error) {
			if asked.Add(1) > 1 {
				return result{}, errDown
			}
			return result{Data: changeSet(pipeline.Full, "", "a=9")}, nil
		}))
		assert.Len(t, s.at(time.Hour).is("valid ready on stream").Status().Overrides.Items, 1)
		assert.InDelta(t, 12, asked.Load(), 1)
	})
}

func TestAChangeUnderAnOverrideIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v2 := script("v2", sleep(second), full("s1", "a=1", "b=1"))
		s := play(t, config{Synchronizers: sources(v2), Overrides: script("file", full("", "a=9"))})
		s.at(second).then(v2, partial("s2", "b=2"))
		assert.NotContains(t, s.history(), "hidden", "neither the first load nor another flag's change is")

		s.then(v2, partial("s3", "a=2", "b=3")).holds("a=9 b=3")
		assert.Contains(t, s.history(), "hidden by an override: flag a set (version 2)\n")
		assert.Contains(t, s.logs.With("the server changed an item that is overridden")[0], "keys=[flag/a]")
	})
}
