package flagpipe_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func (s *scene) probe() int {
	w := httptest.NewRecorder()
	health.Readiness(s.Composite, 0).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Code
}

func TestAKillSwitchAtAStart(t *testing.T) {
	live := func() []pipeline.Source { return sources(script("v2", full("s1", "a=1"))) }

	story(t, "is in force before anything is served", func(t *testing.T) {
		s := stage(t, config{Synchronizers: live(), Cache: warmCache(t), Overrides: script("file", sleep(second), full("", "a=9"))})
		updates := s.Watch(t.Context())
		require.NoError(t, s.run().WaitReady(t.Context()))
		assert.Equal(t, s.began.Add(second), time.Now())
		for _, u := range drain(updates) {
			assert.Contains(t, []string{"", "a=9"}, contentOf(u.Snapshot))
			assert.Equal(t, u.Status.Ready, u.Snapshot.Len() > 0)
		}
	})

	for kind, source := range map[monitor.EventKind]step{monitor.BecameReady: full("s1", "a=1"), monitor.ReadyUnconfirmed: end(errDown)} {
		story(t, "holds back the event "+string(kind)+" with the status", func(t *testing.T) {
			s := stage(t, config{Synchronizers: sources(script("v2", source)), Cache: warmCache(t), Overrides: script("file", sleep(second), full("", "a=9"))})
			updates := s.Watch(t.Context())
			s.run().at(2 * second).stop()
			var times []time.Time
			for _, u := range drain(updates) {
				for _, e := range u.Events {
					if e.Kind == kind {
						assert.True(t, u.Status.Ready)
						times = append(times, e.Time)
					}
				}
			}
			assert.Equal(t, []time.Time{s.began.Add(second)}, times)
		})
	}

	story(t, "outlasts a broken file and a restart, and is used only while the file is broken", func(t *testing.T) {
		cache := newCache(t)
		play(t, config{Synchronizers: live(), Cache: cache, Overrides: script("file", full("", "a=9"), send(result{Err: errDown}))}).stop()

		file := script("file", send(result{Err: errDown}))
		s := play(t, config{Synchronizers: live(), Cache: cache, Overrides: file}).is("valid ready on v2").holds("a=9")
		assert.Equal(t, http.StatusOK, s.probe())
		require.ErrorIs(t, s.Status().Overrides.LastError, errDown)
		assert.Equal(t, "a=1", contentOf(s.Snapshot().WithoutOverrides()))
		s.stop()

		s = stage(t, config{Synchronizers: live(), Cache: cache, Overrides: script("file", sleep(second), full(""))})
		updates := s.Watch(t.Context())
		s.run().at(second).holds("a=1").stop()
		for _, u := range drain(updates) {
			assert.NotEqual(t, "a=9", contentOf(u.Snapshot))
		}
		play(t, config{Synchronizers: live(), Cache: cache, Overrides: script("file", send(result{Err: errDown}))}).holds("a=1")
	})

	story(t, "fails the probe if no set is kept, until the file is mended", func(t *testing.T) {
		file := script("file", send(result{Err: errDown}))
		s := play(t, config{Synchronizers: live(), Cache: newCache(t), Overrides: file}).is("valid ready on v2").holds("a=1")
		assert.Equal(t, http.StatusServiceUnavailable, s.probe())
		assert.Equal(t, http.StatusOK, s.then(file, full("", "a=9")).holds("a=9").probe())
	})

	story(t, "tells its source that one is kept", func(t *testing.T) {
		var held []bool
		cache := newCache(t)
		for range 2 {
			file := script("file", full("", "a=9"))
			play(t, config{Synchronizers: live(), Cache: cache, Overrides: pipeline.NewSource("file", func(ctx context.Context, req pipeline.Request, out chan<- result) error {
				held = append(held, req.OverridesHeld)
				return file.Run(ctx, req, out)
			})}).stop()
		}
		assert.Equal(t, []bool{false, true}, held)
	})
}

func TestAnOverrideOfAnotherType(t *testing.T) {
	flag := func(key, variations string) pipeline.Change {
		return pipeline.Put(pipeline.KindFlag, key, 1, fmt.Appendf(nil, `{"key":%q,"version":1,"on":true,"variations":[%s],"fallthrough":{"variation":0}}`, key, variations))
	}
	all := func(changes ...pipeline.Change) step {
		return send(result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: changes}})
	}
	value := func(key, text string) pipeline.Change { return store.FlagValue(key, []byte(text)) }
	flags := all(flag("checkout", "true,false"), flag("size", "1,2"), flag("json", `{},"text"`))
	override := func(s *scene, key string) string {
		item, _ := s.Snapshot().Overrides().Get(pipeline.KindFlag, key)
		return string(item.Object)
	}

	for _, mistake := range []pipeline.Change{value("checkout", `"false"`), value("checkout", `"flase"`), value("checkout", "0"), flag("checkout", `"false"`)} {
		story(t, "is refused by name, keeps the last good one, and holds up no other", func(t *testing.T) {
			cache, file := newCache(t), script("file", all(value("checkout", "false")))
			s := play(t, config{Synchronizers: sources(script("v2", flags)), Overrides: file, Cache: cache})
			killed := override(s, "checkout")

			s.then(file, all(mistake, value("size", "2.5"), value("json", "7")))
			require.ErrorContains(t, s.Status().Overrides.LastError, `the override of "checkout" is refused`)
			assert.Equal(t, killed, override(s, "checkout"))
			assert.Contains(t, override(s, "size"), "2.5")
			assert.Contains(t, override(s, "json"), "7")
			s.stop()

			file = script("file", all(mistake))
			s = play(t, config{Synchronizers: sources(script("v2", flags)), Overrides: file, Cache: cache})
			assert.Equal(t, killed, override(s, "checkout"), "after a restart too")
			assert.Equal(t, http.StatusOK, s.probe())
			require.NoError(t, s.then(file, all()).Status().Overrides.LastError)
		})
	}

	story(t, "stops a rollout if no set is kept, but takes no running pod out of service", func(t *testing.T) {
		cache, mistaken := newCache(t), all(value("checkout", `"false"`), value("size", "2"))
		for range 2 {
			s := play(t, config{Synchronizers: sources(script("v2", flags)), Overrides: script("file", mistaken), Cache: cache})
			assert.Equal(t, http.StatusServiceUnavailable, s.probe())
			assert.True(t, s.Status().Overrides.Incomplete)
			assert.NotEmpty(t, override(s, "size"))
			s.stop()
		}

		file := script("file", mistaken)
		s := play(t, config{Synchronizers: sources(script("v2", flags)), Overrides: file, Cache: cache})
		assert.Equal(t, http.StatusOK, s.then(file, all()).probe())
		assert.Equal(t, http.StatusOK, s.then(file, mistaken).probe())
		require.Error(t, s.Status().Overrides.LastError)
	})

	story(t, "is refused when its flag arrives", func(t *testing.T) {
		v2 := script("v2", all())
		s := play(t, config{Synchronizers: sources(v2), Overrides: script("file", all(value("checkout", `"false"`)))})
		assert.NotEmpty(t, override(s, "checkout"))
		assert.Empty(t, override(s.then(v2, flags), "checkout"))
		require.ErrorContains(t, s.Status().Overrides.LastError, "its value is text, and each of the flag's variations is a boolean")
	})
}
