package flagpipe_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/pipeline"
)

func TestDataThatIsPassedOn(t *testing.T) {
	cutOff := func(intent pipeline.Intent, age time.Duration) step {
		return send(result{Data: changeSet(intent, "s1", "a=1"), ConfirmedAt: time.Now().Add(-age), CutOff: errDown})
	}

	story(t, "has its upstream's age", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", send(result{Data: changeSet(pipeline.Full, "s1"), ConfirmedAt: time.Now().Add(-minute)})))})
		assert.Equal(t, s.began.Add(-minute), s.is("valid ready on v2").Status().ConfirmedAt)
	})

	story(t, "is Ready and never Valid while that is cut off", func(t *testing.T) {
		cache, v2 := newCache(t), script("v2", cutOff(pipeline.Full, time.Hour), sleep(minute), cutOff(pipeline.None, 61*minute))
		s := play(t, config{Synchronizers: sources(v2), Cache: cache}).at(time.Hour).is("interrupted ready on v2").holds("a=1")
		require.ErrorIs(t, s.Status().LastError, errDown)
		assert.Equal(t, s.began.Add(-time.Hour), s.Status().ConfirmedAt)
		assert.Equal(t, s.began, s.Status().Since)
		assert.Len(t, v2.Attempts(), 1)
		reopen(t, cache).holds("a=1")
		assert.Equal(t, time.Now(), s.then(v2, none()).is("valid ready on v2").Status().ConfirmedAt)
	})

	story(t, "has no age if it was never confirmed", func(t *testing.T) {
		assert.Zero(t, play(t, config{Synchronizers: sources(script("v2", send(result{Data: changeSet(pipeline.Full, "s1", "a=1"), CutOff: errDown})))}).Status().ConfirmedAt)
	})

	story(t, "leads to a failover if there is another server", func(t *testing.T) {
		near := script("near", full("s1"), cutOff(pipeline.None, 0), sleep(minute), cutOff(pipeline.None, minute))
		s := play(t, config{Synchronizers: sources(near, script("far", full("s2")))})
		s.at(2*minute - tick).is("interrupted ready on near").at(2 * minute).is("valid ready on far")
	})

	header := http.Header{"X-Flagpipe-Freshness": {"age=3600000 cut-off"}}
	for _, mode := range modes {
		story(t, fmt.Sprint("by a relay over HTTP, in mode ", mode), func(t *testing.T) {
			s := serve(t, flagpipe.Options{Mode: mode}, always(sim.Reply{Header: header}))
			status := s.Status()
			assert.Equal(t, s.began.Add(-time.Hour), status.ConfirmedAt)
			require.ErrorContains(t, status.LastError, "the relay is cut off")
			assert.Equal(t, flagpipe.Interrupted, s.at(time.Hour).Status().State)
		})
	}

	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeFDv1} {
		story(t, fmt.Sprint("fails over from a stream that is cut off, in mode ", mode), func(t *testing.T) {
			s := serve(t, flagpipe.Options{Mode: mode}, on(sim.Reply{Header: header}, sim.Stream, sim.FDv1Stream))
			assert.Equal(t, flagpipe.Interrupted, s.at(2*minute-tick).Status().State)
			assert.Equal(t, flagpipe.Valid, s.at(2*minute).Status().State)
		})
	}

	story(t, "connects again with nowhere to fail over to", func(t *testing.T) {
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModeStreaming}, always(sim.Reply{Header: header}))
		s.server.Answer(healthy)
		s.at(2 * minute).is("interrupted ready on stream").at(4 * minute).is("valid ready on stream")
	})

	story(t, "and a relay that refuses to roll it back is always sent the selector", func(t *testing.T) {
		s := failing(t, flagpipe.Options{}, always(sim.Reply{Status: 503, Header: header}))
		s.at(time.Hour)
		assert.NotContains(t, bases(s.requests(minute)), "")
	})
}
