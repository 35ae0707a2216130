package flagpipe_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

// trickling reports progress each second for a while, and then delivers.
func trickling(takes time.Duration, items ...string) pipeline.Source {
	return pipeline.NewSource("slow", func(ctx context.Context, _ pipeline.Request, out chan<- result) error {
		for range takes / second {
			pipeline.Progress(ctx)
			select {
			case <-time.After(second):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return pipeline.Send(ctx, out, result{Data: changeSet(pipeline.Full, "", items...), ConfirmedAt: time.Now().Add(-tick)})
	})
}

func TestBackups(t *testing.T) {
	down := func() pipeline.Source { return script("v2", failures(999)...) }

	story(t, "are not asked while all is well", func(t *testing.T) {
		backup := script("bucket")
		play(t, config{Synchronizers: sources(script("v2", full("s1"))), Backups: sources(backup)}).at(time.Hour).is("valid ready on v2")
		assert.Empty(t, backup.Attempts())
	})

	story(t, "make a failed start Ready on the newest, and never Valid", func(t *testing.T) {
		s := stage(t, config{Synchronizers: sources(down()), Cache: cacheAged(t, week, "a=1"), Backups: sources(
			script("old", aged(time.Hour, "s2", "a=2")), script("new", sleep(second/10), aged(minute, "s3", "a=3")), script("older", aged(2*time.Hour, "", "a=1")),
		)}).run()
		require.NoError(t, s.WaitReady(t.Context()))
		status := s.is("interrupted ready on v2").holds("a=3").Status()
		assert.Equal(t, s.began.Add(-minute), status.ConfirmedAt)
		assert.Equal(t, monitor.SourceStatus{Name: "older", Role: monitor.Backup, Standing: monitor.Available}, status.Sources[3])
	})

	story(t, "are asked before Run gives up", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", end(errForbidden))), Backups: sources(script("bucket", aged(minute, "", "a=1")))})
		s.is("off ready").holds("a=1")
		assert.False(t, s.returned())

		s = play(t, config{Synchronizers: sources(script("v2", end(errForbidden))), Backups: sources(script("bucket", end(errDown)))})
		require.True(t, s.returned())
		require.ErrorIs(t, s.err, errForbidden)
	})

	story(t, "are asked about once a minute in an outage, and in a fallback", func(t *testing.T) {
		backup := script("bucket", failures(999)...)
		s := play(t, config{Synchronizers: sources(script("v2", full("s1"), directive(time.Hour))), FDv1: sources(down()), Backups: sources(backup)})
		s.at(59 * minute).is("interrupted ready fallback on v2")
		requireWithin(t, 48*second, minute, slices.Min(waits(backup)))
		requireWithin(t, 48*second, minute, slices.Max(waits(backup)))
	})

	story(t, "are asked at once if a lone source fails to start, and stays connected", func(t *testing.T) {
		v2, backup := script("v2", send(result{Err: errDown})), script("bucket", aged(minute, "", "a=2"))
		play(t, config{Synchronizers: sources(v2), Backups: sources(backup), Cache: cacheAged(t, week, "a=1")}).is("interrupted ready on v2").holds("a=2")
		require.Len(t, v2.Attempts(), 2)
		assert.False(t, v2.Attempts()[0].Ended.After(backup.Attempts()[0].Started), "never two sources at once")
	})

	story(t, "are asked if its fault lasts, and not if it passes", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"), send(result{Err: errDown}), sleep(9*second), none(), sleep(time.Hour), send(result{Err: errDown}))
		backup := script("bucket")
		s := play(t, config{Synchronizers: sources(v2), Backups: sources(backup)}).at(time.Hour + 18*second)
		assert.Len(t, v2.Attempts(), 1)
		s.then(backup, aged(second, "", "a=2")).at(time.Hour + 19*second).is("interrupted ready on v2").holds("a=2")
	})

	story(t, "are asked while a lone poller reads a relay that is cut off, which is polled no more often", func(t *testing.T) {
		backup, header := script("bucket", failures(999)...), http.Header{"X-Flagpipe-Freshness": {"age=3600000 cut-off"}}
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModePolling, PollInterval: 90 * second}, always(sim.Reply{Header: header}),
			func(cfg *config) { cfg.Backups = sources(backup) })
		s.at(time.Hour)
		requireWithin(t, 48*second, 70*second, slices.Max(waits(backup)))
		assert.Equal(t, 90*second, slices.Min(gaps(s.requests(0))))
		assert.Equal(t, 90*second, slices.Max(gaps(s.requests(0))))
	})

	story(t, "hold the next attempt up by 5s in all, and each gets a share", func(t *testing.T) {
		one, two := script("one", full("s1", "a=1"), end(errForbidden)), script("two", none())
		silent := script("silent")
		s := play(t, config{Synchronizers: sources(one, two), Backups: sources(trickling(minute, "a=2"), silent)})
		s.at(minute).is("valid ready on two").holds("a=1")
		assert.Equal(t, []time.Duration{2500 * time.Millisecond}, s.starts(silent))
		assert.Equal(t, []time.Duration{5 * second}, s.starts(two))
	})

	story(t, "but may finish a slow transfer if no data is held", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(down()), Backups: sources(trickling(minute, "a=1"))})
		s.at(minute - tick).is("interrupted on v2").at(minute).is("interrupted ready on v2").holds("a=1")
	})

	story(t, "change nothing by an error or a directive", func(t *testing.T) {
		backup := script("bucket", end(errForbidden), send(result{Data: changeSet(pipeline.Full, "", "a=1"), ConfirmedAt: time.Now().Add(-second), Fallback: ttl(time.Hour)}))
		s := play(t, config{Synchronizers: sources(down()), FDv1: sources(script("v1")), Backups: sources(backup)})
		status := s.Status()
		require.ErrorIs(t, status.LastError, errDown)
		require.ErrorIs(t, status.Sources[2].LastError, errForbidden)
		assert.EqualValues(t, 1, status.Counts.Errors)
		s.at(minute).is("interrupted ready on v2").holds("a=1")
	})

	story(t, "that state no age are used only if nothing is held", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(down()), Backups: sources(script("defaults", full("s1", "a=1"), sleep(tick), full("s2", "a=2")))})
		assert.Zero(t, s.at(5*minute).is("interrupted ready on v2").holds("a=1").Status().ConfirmedAt)
		play(t, config{Synchronizers: sources(down()), Cache: cacheAged(t, week, "a=2"), Backups: sources(script("defaults", full("s1", "a=1")))}).holds("a=2")
	})

	story(t, "leave their data in the cache, as old as it is, and the server is asked for what came since", func(t *testing.T) {
		cache, v2 := cacheAged(t, week, "a=1"), script("v2", end(errDown))
		s := play(t, config{Synchronizers: sources(v2), Cache: cache, Backups: sources(script("peer", aged(minute, "s2", "a=2")))})
		s.at(5 * second).stop()
		assert.Equal(t, []string{"cached", "s2"}, selectorsSent(v2))
		assert.True(t, s.began.Add(-minute).Equal(reopen(t, cache).holds("a=2").Status().ConfirmedAt))
	})

	story(t, "that come first and hang leave the server its time to beat an old cache", func(t *testing.T) {
		s := stage(t, config{
			Synchronizers: sources(script("v2", sleep(second/2), full("s2", "a=2"))), Cache: cacheAged(t, week, "a=1"),
			Backups: sources(script("peer", sleep(2*second), end(errDown))), BackupsFirst: true,
		}).run()
		require.NoError(t, s.WaitReady(t.Context()))
		s.holds("a=2")
	})

	story(t, "come first on request, and an old cache is not Ready meanwhile", func(t *testing.T) {
		hanging := script("v2")
		s := play(t, config{
			Synchronizers: sources(hanging), Cache: cacheAged(t, week, "a=1"),
			Backups: sources(script("peer", sleep(3*second), aged(minute, "", "a=2"))), BackupsFirst: true,
		})
		s.at(5*second - tick).is("initializing on v2").at(5 * second).is("initializing ready on v2").holds("a=2")
		assert.Equal(t, []time.Duration{3 * second}, s.starts(hanging))
	})
}

func TestABackupThatFailsIsLoggedOnlyInAnOutage(t *testing.T) {
	story(t, "and then once", func(t *testing.T) {
		v2 := script("v2", slices.Concat([]step{full("s1", "a=1"), sleep(minute)}, failures(99))...)
		s := play(t, config{Synchronizers: sources(v2), Backups: sources(script("peer", failures(99)...)), BackupsFirst: true})
		assert.NotContains(t, s.at(minute-tick).logs.String(), "backup gave no data")
		assert.Equal(t, 1, strings.Count(s.at(5*minute).logs.String(), "backup gave no data"))
	})
}
