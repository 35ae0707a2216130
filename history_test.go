package flagpipe_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func manyItems(n int, value string) (items []string) {
	for i := range n {
		items = append(items, fmt.Sprint("flag-", i, "=", value))
	}
	return items
}

func (s *scene) history() (text string) {
	for _, e := range s.History() {
		e.Until = e.Until.UTC()
		text += fmt.Sprintf("%v %s: %v\n", e.Time.Sub(s.began).Truncate(minute), e.Source, e)
	}
	return text
}

func TestHistory(t *testing.T) {
	story(t, "tells what happened, in order", func(t *testing.T) {
		v2 := script("v2", full("s1", manyItems(100, "1")...), none(), sleep(minute), partial("s2", "a=2", "-flag-1"),
			end(errDown), end(errDown), end(errDown), none(), sleep(minute), directive(minute), full("s3", "a=3"))
		s := play(t, config{
			Synchronizers: sources(v2), FDv1: sources(script("v1", full("", "a=3"))),
			Overrides: script("file", full(""), sleep(5*minute), full("", "a=9"), send(result{Err: errDown}), full("")),
		}).at(6 * minute)
		got := strings.Split(s.history(), "\n")
		require.Len(t, got, 13)
		assert.Regexp(t, `^2m0s v1: fallback: the server ordered FDv1 for 1m0s, until 00:03:0\d$`, got[6])
		assert.Equal(t, []string{
			"0s v2: starting",
			"0s v2: full transfer: 100 items",
			"0s v2: ready",
			"1m0s v2: partial transfer: flag a set (version 2), flag flag-1 deleted (version 1)",
			"1m0s v2: error: down",
			"1m0s v2: delivering again",
			got[6],
			"2m0s v1: full transfer: 100 items",
			"3m0s v2: recovery: the TTL is up, back to FDv2",
			"5m0s file: overrides: flag a overridden",
			"5m0s file: overrides not read: down",
			"5m0s file: overrides: flag a lifted",
			"",
		}, got)
	})

	story(t, "is bounded, has no contents, and loses no transition to a burst", func(t *testing.T) {
		v2 := script("v2", full("s0"))
		for i := range 1000 {
			v2.Add(partial("s", append(manyItems(i%40, fmt.Sprint(i)), strings.Repeat("a", 1000)+"="+fmt.Sprint(i))...))
		}
		history := play(t, config{Synchronizers: sources(v2)}).History()
		require.Len(t, history, 2+128)
		assert.Equal(t, monitor.BecameReady, history[1].Kind)
		last := history[len(history)-1]
		assert.Equal(t, 40, last.Count)
		require.Len(t, last.Changes, 16)
		assert.Equal(t, pipeline.Put(pipeline.KindFlag, strings.Repeat("a", 256)+"…", 999, nil), last.Changes[0])
	})

	story(t, "reaches a watcher once, with the update that follows", func(t *testing.T) {
		s := stage(t, config{Synchronizers: sources(script("a", end(errForbidden)), script("b", full("s1", "a=1")))})
		updates := s.Watch(t.Context())
		s.run().stop()
		var kinds []monitor.EventKind
		for u := range updates {
			for _, e := range u.Events {
				kinds = append(kinds, e.Kind)
			}
		}
		assert.Equal(t, []monitor.EventKind{
			monitor.Switched, monitor.Failed, monitor.SourceRetired, monitor.FailedOver, monitor.BecameReady, monitor.Stopped,
		}, kinds)
	})
}

func TestEachItemHasItsOrigin(t *testing.T) {
	story(t, "since when it is held, and from where", func(t *testing.T) {
		s := play(t, config{
			Synchronizers: sources(script("v2", sleep(second), full("s2", "a=1", "b=1", "c=1"))),
			Overrides:     script("file", sleep(2*second), full("", "c=9")), Cache: warmCache(t),
		}).at(minute)
		for key, want := range map[string]store.Origin{
			"a": {Source: "cache", Since: s.began}, "b": {Source: "v2", Since: s.began.Add(second)}, "c": {Source: "file", Since: s.began.Add(2 * time.Second)},
		} {
			got, _ := s.Snapshot().Origin(pipeline.KindFlag, key)
			assert.Equal(t, want, got, key)
		}
	})
}
