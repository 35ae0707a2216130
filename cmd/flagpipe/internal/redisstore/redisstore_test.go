package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/redisstore"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func TestChangesReachRedisInTheRelayProxysLayout(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 5, "on"), flag("g", 1, "x"), pipeline.Put(pipeline.KindSegment, "s", 1, []byte(`{"key":"s","version":1}`)))
		assert.Equal(t, "on", w.read("f"))
		testkit.RequireWhole(t, pipeline.Item{Kind: pipeline.KindSegment, Key: "s", Object: []byte(w.direct.HGet(t.Context(), "p:segments", "s").Val())})

		r.change(flag("f", 6, "off"), pipeline.Delete(pipeline.KindFlag, "g", 2))
		assert.Equal(t, "off", w.read("f"))
		assert.Regexp(t, `"prerequisites":\[\].*"version":2,"deleted":true`, w.direct.HGet(t.Context(), "p:features", "g").Val())

		before := w.writes.Load()
		r.deliver(pipeline.Full, flag("f", 2, "restored"), flag("g", 1, "x"))
		assert.Equal(t, []string{"restored", "x"}, []string{w.read("f"), w.read("g")})
		assert.Equal(t, before+1, w.writes.Load(), "a restore is one step too")
		assert.NoError(t, r.Status().StoreError)
	})
}

func TestAReplicaStartsFromRedisInAnOutage(t *testing.T) {
	for writer, write := range map[string]func(*world){
		"flagpipe": func(w *world) { w.start(flag("f", 5, "on")).stop() },
		"the Relay Proxy": func(w *world) {
			w.direct.HSet(w.t.Context(), "p:features", "f", []byte(flag("f", 5, "on").Object), "gone", `{"key":"$deleted","version":3,"deleted":true}`)
			w.direct.Set(w.t.Context(), "p:$inited", "", 0)
		},
	} {
		t.Run("written by "+writer, func(t *testing.T) {
			play(t, func(t *testing.T, w *world) {
				write(w)
				r := w.start()
				assert.Equal(t, "on", r.serves("f"))
				assert.Equal(t, 1, r.Snapshot().Len())
				assert.True(t, r.Status().Ready)
				assert.Equal(t, flagpipe.Interrupted, r.Status().State)

				r.override(flag("f", 1, "killed"))
				assert.Equal(t, "killed", w.read("f"), "a kill switch needs no server")
				r.override()
				assert.Equal(t, "on", w.read("f"))
			})
		})
	}
}

func TestWhatAnotherProgramLeftAtHigherVersionsSoonYieldsToTheServer(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		w.direct.HSet(t.Context(), "p:features", "f", []byte(flag("f", 7, "left").Object), "other", []byte(flag("other", 1, "left").Object))
		w.direct.Set(t.Context(), "p:$inited", "", 0)
		w.start(flag("f", 1, "on"))
		pass(15 * time.Second)
		assert.Equal(t, []string{"on", ""}, []string{w.read("f"), w.read("other")})
	})
}

func TestOfThreeReplicasOneWritesAChangeAndTheOneThatLagsUndoesNothing(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		items := []pipeline.Change{flag("f", 1, "v1")}
		for i := range 300 {
			items = append(items, flag(fmt.Sprint("other", i), 1, "x"))
		}
		a, b, lagging := w.start(items...), w.start(items...), w.start(items...)
		before := w.writes.Load()
		for version := 2; version <= 3; version++ {
			a.change(flag("f", version, fmt.Sprint("v", version)))
			b.change(flag("f", version, fmt.Sprint("v", version)))
		}
		lagging.change(flag("f", 2, "v2"))
		for range 30 {
			pass(time.Second)
			require.Equal(t, "v3", w.read("f"))
		}
		lagging.change(flag("f", 3, "v3"))
		assert.Equal(t, before+2, w.writes.Load())
	})
}

func TestRedisIsWholeWithinAMinuteOfAFault(t *testing.T) {
	for name, set := range map[string]func(w *world, on bool){
		"down": func(w *world, on bool) { w.down.Store(on) },
		"full": func(w *world, on bool) { w.full(on) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, w *world) {
				r := w.start(flag("f", 1, "on"), flag("g", 1, "on"))
				set(w, true)
				r.change(flag("f", 2, "off"))
				r.override(flag("g", 1, "killed"))
				assert.Equal(t, "off", r.serves("f"))
				assert.Equal(t, flagpipe.Valid, r.Status().State)
				require.Error(t, r.Status().StoreError)
				assert.Equal(t, name == "full", strings.Contains(r.Status().StoreError.Error(), "OOM"), r.Status().StoreError)

				pass(5 * time.Minute)
				set(w, false)
				pass(time.Minute)
				assert.Equal(t, []string{"off", "killed"}, []string{w.read("f"), w.read("g")})
				assert.NoError(t, r.Status().StoreError)
			})
		})
	}
}

func TestARedisThatDoesNotAnswerDelaysNoFlag(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		w.slow.Store(true)
		r := w.start(flag("f", 1, "on"))
		assert.Equal(t, "on", r.serves("f"))
		require.ErrorContains(t, r.Status().StoreError, "timeout")
		w.slow.Store(false)
		pass(time.Minute)
		assert.Equal(t, "on", w.read("f"))
	})
}

func TestAnEmptiedRedisComesBackWithItsKillSwitches(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 1, "on"), flag("g", 1, "x"))
		r.override(flag("f", 1, "killed"))
		r.cutOff()
		require.NoError(t, w.direct.FlushAll(t.Context()).Err())
		for range 100 {
			pass(100 * time.Millisecond)
			require.Contains(t, []string{"not initialized", "killed"}, w.read("f"))
		}
		assert.Equal(t, "x", w.read("g"))
		r.override()
		assert.Equal(t, "on", w.read("f"))
	})
}

func TestAnOverrideLiesOverTheServersDataInRedis(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 1, "on"))
		r.override(flag("f", 1, "killed"), flag("added", 1, "x"))
		r.change(flag("f", 2, "hidden"))
		assert.Equal(t, []string{"killed", "x"}, []string{w.read("f"), w.read("added")})

		fresh := w.start()
		assert.Equal(t, []string{"hidden", ""}, []string{fresh.serves("f"), fresh.serves("added")})

		r.override()
		assert.Equal(t, []string{"hidden", ""}, []string{w.read("f"), w.read("added")})
	})
}

func TestAnOverrideDoesNotFlapWhileTheReplicasFilesDiffer(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		a, b := w.start(flag("f", 1, "on")), w.start(flag("f", 1, "on"))
		stays := func(value string) {
			for range 120 {
				require.Equal(t, value, w.read("f"))
				pass(time.Second)
			}
		}
		a.override(flag("f", 1, "killed"))
		stays("killed")
		require.ErrorContains(t, b.Status().StoreError, "has other ones")
		b.override(flag("f", 1, "killed"))
		require.NoError(t, b.Status().StoreError)

		a.override()
		stays("on")
		assert.Positive(t, w.direct.PTTL(t.Context(), "p:$flagpipe-lease").Val(), "the lease would lapse after a crash")
		a.stop()
		pass(time.Second)
		stays("killed")
	})
}

func TestARelayProxyCanWriteTheServersNextChangeOverAnOverrideThatIsLeft(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 5, "on"))
		r.override(flag("f", 1, "killed"), flag("added", 1, "x"))
		r.change(flag("f", 6, "hidden"))
		r.stop()
		assert.Equal(t, []string{"killed", "x"}, []string{w.read("f"), w.read("added")}, "a stop lifts nothing")

		assert.False(t, w.upsert(flag("f", 6, "hidden")))
		assert.True(t, w.upsert(flag("f", 7, "changed")))
		assert.True(t, w.upsert(flag("added", 1, "created")))
	})
}

func TestAnOverrideThatAnotherProgramReplacesIsLaidAgain(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 5, "on"))
		r.override(flag("f", 1, "killed"))
		require.True(t, w.upsert(flag("f", 6, "changed")))
		pass(time.Second)
		assert.Equal(t, "killed", w.read("f"))
		assert.Len(t, r.logs.With("another program writes this prefix"), 1)
		r.change(flag("f", 6, "changed"))
		r.override()
		assert.Equal(t, "changed", w.read("f"))
	})
}

func TestAReplicaThatStartsWithAnEntryRefusedLiftsNothingInRedis(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		old := w.start(flag("f", 1, "on"))
		old.override(flag("f", 1, "killed"))
		old.stop()

		w.firstOverrides = []pipeline.Change{store.FlagValue("f", []byte("false")), flag("added", 1, "x")}
		r := w.start(flag("f", 1, "on"))
		pass(time.Minute)
		assert.Equal(t, []string{"killed", "x"}, []string{w.read("f"), w.read("added")})
		require.ErrorContains(t, r.Status().StoreError, "others stay there until")
		r.override()
		assert.Equal(t, []string{"on", ""}, []string{w.read("f"), w.read("added")})
		assert.NoError(t, r.Status().StoreError)
	})
}

func TestAReplicaThatFollowsNoOverridesLeavesThoseInRedisAlone(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		on := flag("f", 1, "on")
		first := w.start(on)
		first.override(flag("f", 1, "killed"))
		w.noOverrides = true
		other := w.start(on)
		first.stop()
		pass(time.Minute)
		assert.Equal(t, "killed", w.read("f"))
		require.ErrorContains(t, other.Status().StoreError, "others stay there until")

		w.direct.Del(t.Context(), "p:$inited")
		pass(time.Minute)
		assert.Equal(t, "killed", w.read("f"), "it still repairs the data")

		w.noOverrides = false
		last := w.start(on)
		assert.Equal(t, "on", w.read("f"))
		assert.Len(t, last.logs.With("overrides lifted in Redis"), 1)
		pass(time.Second)
		assert.NoError(t, other.Status().StoreError)
	})
}

func TestAnUpperRelaysOverrideOutlastsARestartFromRedis(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		fromRelay := func(r *replica, item pipeline.Change, overriddenAt time.Time) {
			send(r.upstream, pipeline.Result{ConfirmedAt: time.Now(), Data: &pipeline.ChangeSet{
				Intent: pipeline.Full, Changes: []pipeline.Change{item}, Provenance: pipeline.Provenance{OverriddenAt: overriddenAt},
			}})
		}
		on := flag("f", 1, "on")
		first, other := w.start(on), w.start(on)
		fromRelay(first, pipeline.Change{Item: label.Marked(flag("f", 1, "killed").Item, on.Object, label.FirstRaised)}, time.Now())
		other.stop()
		first.stop()

		restarted := w.start()
		pass(time.Minute)
		assert.Equal(t, []string{"killed", "killed"}, []string{restarted.serves("f"), w.read("f")})

		w.start(on)
		assert.Equal(t, "on", w.read("f"), "a replica that has heard of the lifting takes over")
	})
}

func TestBigSegments(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 1, "on"))
		r.change(pipeline.Put(pipeline.KindSegment, "all", 1, []byte(`{"key":"all","version":1,"unbounded":true}`)))
		assert.Equal(t, []string{"all"}, r.store.BigSegments())
		assert.Contains(t, r.logs.String(), "big segment")
		r.change(pipeline.Delete(pipeline.KindSegment, "all", 2))
		assert.Empty(t, r.store.BigSegments())

		client, err := redisstore.NewClient(redisstore.Config{URL: w.url})
		require.NoError(t, err)
		defer func() { assert.NoError(t, client.Close()) }()
		require.NoError(t, client.RefuseBigSegments(t.Context(), []string{"p", "q"}))
		w.direct.Set(t.Context(), "q:big_segments_synchronized_on", "1", 0)
		require.ErrorContains(t, client.RefuseBigSegments(t.Context(), []string{"p", "q"}), `delete the key "q:big_segments_synchronized_on"`)
		w.down.Store(true)
		assert.NoError(t, client.RefuseBigSegments(t.Context(), []string{"q"}), "a Redis that is away does not stop the start")
	})
}
