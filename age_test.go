package flagpipe_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

const week = 7 * 24 * time.Hour

// aged is a Full that the server confirmed so long before it is sent.
func aged(age time.Duration, selector string, items ...string) step {
	return send(result{Data: changeSet(pipeline.Full, selector, items...), ConfirmedAt: time.Now().Add(-age)})
}

// dated is a Full that the server confirmed at a time.
func dated(at time.Time, items ...string) step {
	return send(result{Data: changeSet(pipeline.Full, "", items...), ConfirmedAt: at})
}

// cacheAged returns a cache that holds the items, confirmed so long ago.
func cacheAged(t *testing.T, age time.Duration, items ...string) flagpipe.Cache {
	cache := newCache(t)
	play(t, config{Synchronizers: sources(script("v2", aged(age, "cached", items...))), Cache: cache}).stop()
	return cache
}

func TestOlderDataIsPassedOver(t *testing.T) {
	story(t, "from a last synchronizer that reads a bucket", func(t *testing.T) {
		stream := script("stream", full("s1", "a=1"), sleep(time.Hour), partial("s2", "a=2"), sleep(minute), end(errForbidden))
		bucket := script("bucket", aged(time.Hour, "s1", "a=1"))
		s := play(t, config{Synchronizers: sources(stream, bucket)})
		status := s.at(61 * minute).is("interrupted ready on bucket").holds("a=2").Status()
		require.ErrorIs(t, status.LastError, pipeline.ErrBehind)
		require.ErrorContains(t, status.LastError, "bucket: its data was confirmed 2h0m0s before the data held")
		assert.Equal(t, s.began.Add(time.Hour), status.ConfirmedAt)
		assert.Equal(t, monitor.Counts{ChangeSets: 2, Errors: 2, Failovers: 1, PassedOver: 1}, status.Counts)

		s.then(bucket, aged(second, "s3", "a=3")).at(62 * minute).is("valid ready on bucket").holds("a=3")
	})

	story(t, "with all that builds on it", func(t *testing.T) {
		v2 := script("v2", full("s2", "a=2"), sleep(second), aged(time.Hour, "s1", "a=1"), sleep(tick), partial("s1b", "b=1"))
		s := play(t, config{Synchronizers: sources(v2)})
		s.at(second + 2*tick).is("interrupted ready on v2").holds("a=2")
		assert.NotZero(t, v2.Attempts()[0].Ended)
		s.at(5 * second)
		assert.Equal(t, []string{"", "s2"}, selectorsSent(v2), "the next attempt builds on the data held")
	})

	story(t, "however often, and the selector is not dropped", func(t *testing.T) {
		v2 := script("v2", full("s2", "a=2"), sleep(second))
		for range 20 {
			v2.Add(aged(week, "s1", "a=1"), sleep(tick))
		}
		play(t, config{Synchronizers: sources(v2)}).at(15 * minute).holds("a=2")
		assert.NotContains(t, selectorsSent(v2)[1:], "")
	})

	for name, old := range map[string]result{
		"never confirmed":     {CutOff: errDown},
		"dated in the future": {ConfirmedAt: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		story(t, "if it is "+name, func(t *testing.T) {
			old.Data = changeSet(pipeline.Full, "", "a=1")
			play(t, config{Synchronizers: sources(script("v2", full("s2", "a=2"), send(old)))}).is("interrupted ready on v2").holds("a=2")
		})
		story(t, "and with nothing held is not Valid if it is "+name, func(t *testing.T) {
			old.Data = changeSet(pipeline.Full, "s1", "a=1")
			assert.Zero(t, play(t, config{Synchronizers: sources(script("v2", send(old)))}).is("interrupted ready on v2").holds("a=1").Status().ConfirmedAt)
			assert.NotEqual(t, flagpipe.Valid, play(t, config{Initializers: sources(script("init", send(old)))}).holds("a=1").Status().State)
		})
	}
}

func TestWhatStillGetsThrough(t *testing.T) {
	after := func(t *testing.T, steps ...step) *scene {
		v2 := script("v2", full("s2", "a=2"))
		return play(t, config{Synchronizers: sources(v2)}).at(minute).then(v2, steps...)
	}

	story(t, "the server's own restore", func(t *testing.T) {
		after(t, full("s1", "a=1")).is("valid ready on v2").holds("a=1")
	})

	story(t, "a restore that is passed on with only its date, once that is a minute later", func(t *testing.T) {
		v2 := script("v2", full("s2", "a=2"))
		s := play(t, config{Synchronizers: sources(v2)}).at(minute)
		s.then(v2, aged(second, "s1", "a=1")).is("interrupted ready on v2").holds("a=2")
		s.at(minute+tick).then(v2, send(result{Data: changeSet(pipeline.None, ""), ConfirmedAt: time.Now()})).is("valid ready on v2").holds("a=1")
	})

	story(t, "the same data, however old, which keeps its later time", func(t *testing.T) {
		s := after(t, aged(time.Hour, "s2", "a=2"), send(result{Data: changeSet(pipeline.None, ""), ConfirmedAt: time.Now().Add(-week)})).is("valid ready on v2")
		assert.Equal(t, s.began, s.Status().ConfirmedAt)
		assert.Zero(t, s.Status().Counts.Errors)
	})

	story(t, "an override and its lifting from a relay that is cut off and was confirmed earlier", func(t *testing.T) {
		v2 := script("v2", full("s2", "a=2"))
		s := play(t, config{Synchronizers: sources(v2)}).at(minute)
		digest := s.Snapshot().Digest()
		relayed := func(digest, item string) step {
			set := changeSet(pipeline.Full, "", item)
			set.Provenance.Digest = digest
			return send(result{ConfirmedAt: time.Now().Add(-time.Hour), CutOff: errDown, Data: set})
		}
		s.then(v2, relayed(digest, "a=9")).holds("a=9").then(v2, relayed(digest, "a=2")).holds("a=2")
		assert.Equal(t, s.began, s.Status().ConfirmedAt, "an override makes nothing newer")
		s.then(v2, relayed("another", "a=1")).holds("a=2")
	})
}

func TestTheNewestDataWinsAtAStartInAnOutage(t *testing.T) {
	start := func(t *testing.T, cache flagpipe.Cache, initializers ...pipeline.Source) *scene {
		return play(t, config{Cache: cache, Initializers: initializers, Synchronizers: sources(script("v2", failures(9)...))})
	}
	for _, selector := range []string{"", "s1"} {
		story(t, fmt.Sprintf("the cache, over a snapshot with selector %q", selector), func(t *testing.T) {
			s := start(t, cacheAged(t, minute, "a=2"), script("bucket", aged(week, selector, "a=1"))).is("interrupted ready on v2").holds("a=2")
			assert.True(t, s.began.Add(-minute).Equal(s.Status().ConfirmedAt))
		})
		story(t, fmt.Sprintf("a snapshot with selector %q, over the cache", selector), func(t *testing.T) {
			s := start(t, cacheAged(t, week, "a=1"), script("bucket", aged(minute, selector, "a=2"))).is("interrupted ready on v2").holds("a=2")
			assert.Equal(t, s.began.Add(-minute), s.Status().ConfirmedAt)
		})
	}

	story(t, "never a file of defaults", func(t *testing.T) {
		start(t, cacheAged(t, week, "a=2"), script("defaults", full("", "a=1"))).holds("a=2")
		start(t, flagpipe.Cache{}, script("bucket", aged(week, "", "a=2")), script("defaults", full("", "a=1"))).holds("a=2")
	})

	story(t, "nor a date in the future", func(t *testing.T) {
		start(t, cacheAged(t, week, "a=2"), script("bucket", dated(time.Now().Add(time.Hour), "a=1"))).holds("a=2")
	})
}
