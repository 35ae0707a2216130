package flagpipe_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
)

func TestInitializers(t *testing.T) {
	story(t, "they run in order with no delay, until one gives a selector", func(t *testing.T) {
		failing, riding, silent := script("failing", end(errDown)), script("riding", send(result{Err: errDown})), script("silent")
		good, spare, v2 := script("good", full("s1", "a=1"), full("s2", "a=2")), script("spare"), script("v2")
		s := play(t, config{Initializers: sources(failing, riding, silent, good, spare), Synchronizers: sources(v2)})

		s.at(10*second - tick).is("initializing on silent")
		require.ErrorIs(t, s.Status().LastError, errDown)
		s.at(10 * second).is("valid ready on v2").holds("a=1")
		require.NoError(t, s.Status().LastError)
		assert.Equal(t, []time.Duration{0}, s.starts(silent))
		assert.Empty(t, spare.Attempts())
		assert.Equal(t, []string{"s1"}, selectorsSent(v2))
	})

	story(t, "data without a selector is readable but unconfirmed, and the next is tried", func(t *testing.T) {
		s := play(t, config{
			Initializers:  sources(script("file", full("", "a=1")), script("poll", sleep(second), full("s1", "a=2"))),
			Synchronizers: sources(script("v2")),
		})
		s.is("initializing on poll").holds("a=1")
		assert.Zero(t, s.Status().ConfirmedAt)
		s.at(second).is("valid ready on v2").holds("a=2")
	})

	story(t, "they never run again", func(t *testing.T) {
		poll := script("poll", end(errDown))
		play(t, config{
			Initializers:  sources(poll),
			Synchronizers: sources(script("v2", end(errDown), directive(minute), end(errForbidden))),

			RetryRetiredAfter: minute,
		}).at(time.Hour)
		assert.Len(t, poll.Attempts(), 1)
	})

	story(t, "with nothing after them, Run idles on their data", func(t *testing.T) {
		s := play(t, config{Initializers: sources(script("file", full("", "a=1")), script("poll", end(errDown)))})
		s.at(time.Hour).is("valid ready").holds("a=1")
		assert.False(t, s.returned())
	})

	story(t, "with nothing after them and no data, Run fails", func(t *testing.T) {
		s := play(t, config{Initializers: sources(script("poll", end(errDown)))}).is("off")
		require.True(t, s.returned())
		require.ErrorIs(t, s.err, flagpipe.ErrExhausted)
		require.ErrorIs(t, s.err, errDown)
	})
}

func TestReadyOnUnconfirmedData(t *testing.T) {
	withFile := func(steps ...step) config {
		return config{Initializers: sources(script("file", full("", "a=1"))), Synchronizers: sources(script("v2", steps...))}
	}

	story(t, "when the grace is up", func(t *testing.T) {
		s := play(t, withFile())
		s.at(2*second - tick).is("initializing on v2")
		s.at(2 * second).is("initializing ready on v2")
		require.NoError(t, s.WaitReady(t.Context()))
	})

	story(t, "when a synchronizer first fails", func(t *testing.T) {
		play(t, withFile(end(errDown))).is("interrupted ready on v2")
	})

	story(t, "when no source is left to run", func(t *testing.T) {
		play(t, withFile(directive(minute))).is("interrupted ready fallback")
	})

	story(t, "at once, if the data comes after the grace", func(t *testing.T) {
		s := play(t, config{Initializers: sources(script("file", sleep(5*second), full("", "a=1"))), Synchronizers: sources(script("v2"))})
		s.at(5*second - tick).is("initializing on file")
		s.at(5 * second).is("initializing ready on v2")
	})

	story(t, "not when an initializer fails", func(t *testing.T) {
		cfg := withFile()
		cfg.Initializers = append(cfg.Initializers, script("poll", end(errDown)))
		play(t, cfg).is("initializing on v2")
	})

	story(t, "never without data", func(t *testing.T) {
		play(t, config{Synchronizers: sources(script("v2", end(errDown)))}).at(time.Hour).is("interrupted on v2")
	})
}
