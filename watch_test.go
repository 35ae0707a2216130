package flagpipe_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// drain returns the updates that are waiting.
func drain(updates <-chan flagpipe.Update) (got []flagpipe.Update) {
	for {
		synctest.Wait()
		select {
		case u, open := <-updates:
			if !open {
				return got
			}
			got = append(got, u)
		default:
			return got
		}
	}
}

func news(updates <-chan flagpipe.Update) (lines []string) {
	for _, u := range drain(updates) {
		lines = append(lines, strings.TrimSuffix(summary(u.Status)+": "+itemsOf(u.Changes), ": "))
	}
	return lines
}

func TestWatch(t *testing.T) {
	story(t, "it tells the whole story, and closes after the last update", func(t *testing.T) {
		s := stage(t, config{
			Initializers:  sources(script("poll", full("s1", "a=1", "b=1"))),
			Synchronizers: sources(script("v2", send(result{Data: changeSet(pipeline.Partial, "s2", "a=2"), Fallback: ttl(minute)}))),
			FDv1:          sources(script("v1", full("", "a=2", "c=1"))),
		})
		updates := s.Watch(t.Context())
		s.run().at(minute).stop()
		assert.Equal(t, []string{
			"initializing",
			"initializing on poll",
			"valid ready on poll: a=1 b=1",
			"valid ready on v2",
			"valid ready on v2: a=2",
			"valid ready fallback on v1",
			"valid ready fallback on v1: -b c=1",
			"valid ready on v2",
			"off ready",
		}, news(updates))
		_, open := <-updates
		assert.False(t, open)
		assert.Equal(t, []string{"off ready: a=2 c=1"}, news(s.Watch(t.Context())), "a watcher that comes after Run")
	})

	story(t, "only news is sent", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1", "b=7"))
		s := play(t, config{Synchronizers: sources(v2)})
		updates := s.Watch(t.Context())
		assert.Equal(t, []string{"valid ready on v2: a=1 b=7"}, news(updates))

		s.at(second).then(v2, none(), full("s1", "b=7", "a=1"), partial("s1", "a=1", "-absent"))
		assert.Empty(t, news(updates), "confirmations and identical data")
		s.then(v2, partial("s2"))
		assert.Equal(t, []string{"valid ready on v2"}, news(updates), "a new selector")
		s.then(v2, send(result{Data: changeSet(pipeline.None, ""), EnvironmentID: "production"}))
		assert.Len(t, news(updates), 1, "an environment ID")
		s.then(v2, partial("s3", "-b"))
		assert.Equal(t, []pipeline.Change{pipeline.Delete(pipeline.KindFlag, "b", 7)}, drain(updates)[0].Changes, "the last version held")
		s.then(v2, send(result{Err: errDown}), send(result{Err: errDown}), send(result{Err: errForbidden}))
		assert.Len(t, news(updates), 2, "each distinct error")
	})

	story(t, "a new TTL is news", func(t *testing.T) {
		v1 := script("v1", full(""))
		s := play(t, config{Synchronizers: sources(script("v2", directive(minute))), FDv1: sources(v1)})
		updates := s.Watch(t.Context())
		s.then(v1, directive(time.Hour))
		assert.Equal(t, s.began.Add(time.Hour), drain(updates)[1].Status.RecoversAt)
	})

	story(t, "a source's standing is news", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("stream", end(errForbidden)), script("poll", full("s1"))), RetryRetiredAfter: minute})
		updates := s.Watch(t.Context())
		s.at(minute)
		got := drain(updates)
		require.Len(t, got, 2)
		assert.Equal(t, monitor.Available, got[1].Status.Sources[0].Standing)
	})

	// lagging watches n changes without reading.
	lagging := func(t *testing.T, n int) (*scene, <-chan flagpipe.Update) {
		v2 := script("v2", full("s0", "k0=0"))
		s := play(t, config{Synchronizers: sources(v2)})
		updates := s.Watch(t.Context())
		for i := 1; i <= n; i++ {
			v2.Add(partial(fmt.Sprint("s", i), fmt.Sprintf("k%d=%d", i, i), fmt.Sprintf("-k%d", i-3)))
		}
		synctest.Wait()
		return s, updates
	}

	story(t, "a watcher fewer than 32 behind sees each update", func(t *testing.T) {
		_, updates := lagging(t, 31)
		got := drain(updates)
		require.Len(t, got, 32)
		for i, u := range got {
			assert.Equal(t, fmt.Sprint("s", i), u.Snapshot.Selector().State)
		}
	})

	story(t, "a slower one delays nothing, and its merged updates add up to the latest", func(t *testing.T) {
		s, updates := lagging(t, 1000)
		s.holds("k1000=1000 k998=998 k999=999").stop()
		got, sum := drain(updates), &store.Snapshot{}
		for _, u := range got {
			sum = sum.Apply(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: u.Changes})
			require.Equal(t, contentOf(u.Snapshot), contentOf(sum))
		}
		s.holds(contentOf(sum))
		assert.Equal(t, flagpipe.Off, got[len(got)-1].Status.State)
		assert.Less(t, len(got), 70)
	})

	story(t, "its context ends it", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2"))})
		ctx, cancel := context.WithCancel(t.Context())
		updates := s.Watch(ctx)
		<-updates
		cancel()
		_, open := <-updates
		assert.False(t, open)
	})
}

func TestReaders(t *testing.T) {
	story(t, "they do not wait for a busy loop", func(t *testing.T) {
		slow := func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
			time.Sleep(second)
			return in.Set, nil
		}
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"))), Stages: []pipeline.Stage{slow}})
		s.is("initializing on v2").holds("")
		<-s.Watch(t.Context())
		assert.Zero(t, time.Since(s.began))
	})

	story(t, "what they were given never changes, and they cannot change it for others", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"))
		s := play(t, config{Synchronizers: sources(v2)})
		before := s.Snapshot()
		s.Status().Sources[0].Standing = "scribbled on"
		(<-s.Watch(t.Context())).Status.Sources[0].Standing = "scribbled on"
		s.standings("available").then(v2, partial("s2", "a=2", "b=1"))
		assert.Equal(t, "a=1", contentOf(before))
	})
}

func TestAConsumerCanWaitForAConfirmation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"), sleep(minute), none()))})
		news, confirmations := s.Watch(t.Context()), s.WatchConfirmations(t.Context())
		<-news
		<-confirmations

		update := <-confirmations
		assert.Equal(t, s.began.Add(minute), update.Status.ConfirmedAt)
		assert.Empty(t, update.Changes)
		synctest.Wait()
		assert.Empty(t, news)
	})
}
