package flagpipe_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

func TestState(t *testing.T) {
	story(t, "an error that a source rides out interrupts, and its next None clears it", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"), sleep(second), send(result{Err: errDown}))
		s := play(t, config{Synchronizers: sources(v2)}).at(minute).is("interrupted ready on v2").holds("a=1")
		require.ErrorIs(t, s.Status().LastError, errDown)
		require.ErrorIs(t, s.Status().Sources[0].LastError, errDown)
		assert.Equal(t, s.began.Add(second), s.Status().Since)
		assert.Equal(t, s.began, s.Status().ConfirmedAt)

		s.then(v2, none()).is("valid ready on v2")
		require.NoError(t, s.Status().LastError)
		require.NoError(t, s.Status().Sources[0].LastError)
		assert.Len(t, v2.Attempts(), 1)
		assert.Equal(t, monitor.Counts{ChangeSets: 2, Errors: 1}, s.Status().Counts)
	})

	story(t, "an orderly end changes nothing, unless the next attempt is silent", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"), end(nil))
		s := play(t, config{Synchronizers: sources(v2)}).at(10 * second).is("valid ready on v2")
		requireWithin(t, second/2, second, waits(v2)[0])
		assert.Empty(t, s.logs.Warnings())
		s.at(11 * second).is("interrupted ready on v2")
	})

	story(t, "an end without data is an error", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1"), end(nil), end(nil)))})
		require.ErrorContains(t, s.at(second).is("interrupted ready on v2").Status().LastError, "without delivering")
	})
}

func TestBackoff(t *testing.T) {
	story(t, "it doubles from 1s to 30s, only ever shortened, and never gives up", func(t *testing.T) {
		v2 := script("v2", append(failures(200), full("s1"))...)
		play(t, config{Synchronizers: sources(v2)}).at(2 * time.Hour)
		got := waits(v2)
		require.Len(t, got, 200)
		for i, wait := range got {
			most := min(second<<min(i, 5), 30*second)
			requireWithin(t, most/2, most, wait)
		}
		assert.Less(t, slices.Min(got[5:]), 18*second, "jitter spreads a fleet out")
		assert.Greater(t, slices.Max(got[5:]), 27*second)
	})

	for name, test := range map[string]struct {
		health []step
		want   time.Duration
	}{
		"60s of health resets it":         {[]step{sleep(minute)}, second},
		"a moment less does not":          {[]step{sleep(minute - tick)}, 30 * second},
		"nor does 60s with a fault in it": {[]step{sleep(40 * second), send(result{Err: errDown}), none(), sleep(40 * second)}, 30 * second},
	} {
		story(t, name, func(t *testing.T) {
			v2 := script("v2", slices.Concat(failures(6), []step{full("s1")}, test.health, failures(1))...)
			play(t, config{Synchronizers: sources(v2)}).at(time.Hour)
			requireWithin(t, test.want/2, test.want, waits(v2)[6])
		})
	}

	story(t, "time with no source running is not health", func(t *testing.T) {
		v2 := script("v2", append(failures(6), full("s1"), directive(minute), sleep(tick), end(errDown))...)
		play(t, config{Synchronizers: sources(v2)}).at(time.Hour)
		requireWithin(t, 15*second, 30*second, waits(v2)[7])
	})

	story(t, "either bound may be set alone", func(t *testing.T) {
		fast, slow := script("fast", failures(3)...), script("slow", failures(3)...)
		play(t, config{Synchronizers: sources(fast), MaxBackoff: time.Millisecond})
		play(t, config{Synchronizers: sources(slow), MinBackoff: 2 * minute}).at(time.Hour)
		requireWithin(t, 0, time.Millisecond, slices.Max(waits(fast)))
		requireWithin(t, minute, 2*minute, slices.Min(waits(slow)))
	})
}

func TestRetryAfter(t *testing.T) {
	busy := func(d time.Duration) step { return end(pipeline.RetryAfter(errDown, d)) }

	story(t, "it is lengthened by up to a fifth", func(t *testing.T) {
		v2 := script("v2", slices.Repeat([]step{busy(100 * second)}, 100)...)
		v2.Add(full("s1"))
		play(t, config{Synchronizers: sources(v2)}).at(4 * time.Hour)
		requireWithin(t, 100*second, 104*second, slices.Min(waits(v2)))
		requireWithin(t, 116*second, 120*second, slices.Max(waits(v2)))
	})

	story(t, "it delays no other source, and holds up the return", func(t *testing.T) {
		stream := script("stream", busy(10*minute), full("s2"))
		s := play(t, config{Synchronizers: sources(stream, script("poll", full("s1")))})
		s.at(10 * second).is("valid ready on poll")
		s.at(10*minute - tick).is("valid ready on poll")
		s.at(12 * minute).is("valid ready on stream")
	})

	story(t, "it binds the source after a recovery too", func(t *testing.T) {
		v2 := script("v2", send(result{Err: pipeline.RetryAfter(errDown, 5*minute), Fallback: ttl(minute)}))
		v1 := script("v1", full(""))
		s := play(t, config{Synchronizers: sources(v2), FDv1: sources(v1)}).at(time.Hour)
		assert.Equal(t, []time.Duration{0}, s.starts(v1))
		requireWithin(t, 5*minute, 6*minute, s.starts(v2)[1])
	})
}

func TestFailover(t *testing.T) {
	story(t, "a new source has StartTimeout, however often it is tried in that time", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("stream", failures(9)...), script("poll", full("s1", "a=1")))})
		s.at(10*second - tick).is("interrupted on stream")
		s.at(10 * second).is("valid ready on poll").standings("available available")
		assert.EqualValues(t, 1, s.Status().Counts.Failovers)
	})

	for name, fault := range map[string][]step{
		"an error":          failures(20),
		"an attempt's end":  {end(nil)},
		"errors ridden out": {send(result{Err: errDown}), sleep(minute), send(result{Err: errDown})},
	} {
		story(t, "one that had delivered has FailoverAfter from "+name, func(t *testing.T) {
			stream := script("stream", append([]step{full("s1"), sleep(time.Hour)}, fault...)...)
			poll := script("poll", none())
			s := play(t, config{Synchronizers: sources(stream, poll)})
			s.at(time.Hour + 2*minute - tick).is("interrupted ready on stream")
			s.at(time.Hour + 2*minute).is("valid ready on poll")
			assert.Equal(t, []string{"s1"}, selectorsSent(poll))
		})
	}

	story(t, "delivering again calls it off", func(t *testing.T) {
		poll := script("poll")
		play(t, config{Synchronizers: sources(script("stream", full("s1"), end(errDown), sleep(minute), none()), poll)}).at(time.Hour)
		assert.Empty(t, poll.Attempts())
	})

	story(t, "each silent lap doubles the start timeout up to FailoverAfter, and data resets it", func(t *testing.T) {
		stream, poll := script("stream"), script("poll")
		s := play(t, config{Synchronizers: sources(stream, poll)}).at(780 * second)
		assert.Equal(t, []time.Duration{0, 20 * second, 60 * second, 140 * second, 300 * second, 540 * second, 780 * second}, s.starts(stream))

		s.then(stream, full("s1"), end(errDown)).at(910*second - tick).is("interrupted ready on poll")
		s.at(910 * second).is("interrupted ready on stream")
	})

	story(t, "silent turns with data between them are no lap", func(t *testing.T) {
		stream, poll := script("stream"), script("poll", full("s1"), end(errDown))
		s := play(t, config{Synchronizers: sources(stream, poll)}).at(150 * second)
		assert.Equal(t, []time.Duration{0, 130 * second, 150 * second}, s.starts(stream))
	})

	story(t, "a terminal error retires the source, and the next starts at once", func(t *testing.T) {
		stream := script("stream", end(errForbidden))
		s := play(t, config{Synchronizers: sources(stream, script("poll", full("s1")))})
		s.is("valid ready on poll").standings("retired available").at(24 * time.Hour)
		assert.Len(t, stream.Attempts(), 1)
	})
}

func TestReturn(t *testing.T) {
	var stays []time.Duration
	for range 60 {
		story(t, "to the first available source, with no change of state", func(t *testing.T) {
			stream := script("stream")
			s := play(t, config{Synchronizers: sources(script("retired", end(errForbidden)), stream, script("poll", full("s1")))})
			s.at(10*second).is("valid ready on poll").then(stream, none())
			s.at(time.Hour).is("valid ready on stream")
			assert.Equal(t, s.began.Add(10*second), s.Status().Since)
			stays = append(stays, s.starts(stream)[1]-10*second)
		})
	}
	requireWithin(t, 4*minute, 4*minute+20*second, slices.Min(stays))
	requireWithin(t, 5*minute-20*second, 5*minute, slices.Max(stays))
}

func TestExhaustion(t *testing.T) {
	story(t, "before it is Ready, Run returns every cause", func(t *testing.T) {
		s := play(t, config{
			Synchronizers: sources(script("stream", end(errForbidden)), script("poll", end(pipeline.Terminal(errDown)))),
			FDv1:          sources(script("v1", full(""))),
		}).is("off")
		require.True(t, s.returned())
		require.EqualError(t, s.err, "flagpipe: no source is left: stream: forbidden; poll: down")
		for _, err := range []error{s.err, s.WaitReady(t.Context()), s.Status().LastError} {
			require.ErrorIs(t, err, flagpipe.ErrExhausted)
			require.ErrorIs(t, err, errForbidden)
			require.ErrorIs(t, err, errDown)
		}
	})

	story(t, "once Ready, Run blocks and the data stays", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"), end(errForbidden)))})
		s.at(time.Hour).is("off ready").holds("a=1")
		require.ErrorIs(t, s.Status().LastError, flagpipe.ErrExhausted)
		require.False(t, s.returned())
		s.stop()
	})

	story(t, "with RetryRetiredAfter it waits, and tries again", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", end(errForbidden), full("s1"))), RetryRetiredAfter: minute})
		s.at(minute - tick).is("interrupted").standings("retired")
		s.at(minute).is("valid ready on v2").standings("available")
	})

	story(t, "a source that comes back during a fallback is suspended", func(t *testing.T) {
		s := play(t, config{
			Synchronizers:     sources(script("stream", end(errForbidden), full("s1")), script("poll", directive(5*minute))),
			FDv1:              sources(script("v1", full(""))),
			RetryRetiredAfter: minute,
		})
		s.at(minute).is("valid ready fallback on v1").standings("suspended suspended available")
		s.at(5 * minute).is("valid ready on stream")
	})
}
