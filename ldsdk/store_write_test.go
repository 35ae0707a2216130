package ldsdk_test

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoreimpl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

var fault = pipelinetest.Send(pipeline.Result{Err: errors.New("a fault")})

// pod starts a client that shares db, and returns once it has written it.
func pod(t *testing.T, db *database, items ...pipeline.Change) (client, *pipelinetest.Script) {
	source := serving(items...)
	c := ready(t, db.behind(scripted(source, "")))
	db.counted()
	return c, source
}

// asOf is all the data of a healthy relay, whose upstream confirmed it at the given time.
func asOf(confirmedAt time.Time, items ...pipeline.Change) pipelinetest.Step {
	set := &pipeline.ChangeSet{Intent: pipeline.Full, Changes: items, Selector: pipeline.Selector{State: "s"}}
	return pipelinetest.Send(pipeline.Result{Data: set, ConfirmedAt: confirmedAt})
}

// beating has a source confirm its data once a minute.
func beating(source *pipelinetest.Script, minutes int) {
	for range minutes {
		time.Sleep(time.Minute)
		source.Add(sending(pipeline.None))
	}
	time.Sleep(time.Second)
}

func TestAPersistentStoreGetsEveryChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		c, source := pod(t, db, flag("a", 5, 5), flag("b", 5, 5), segment("s", 1, "user"))
		flags := c.GetFlagTracker().AddFlagChangeListener()
		for _, step := range []struct {
			change    pipeline.Change
			want      string
			rewrites  int
			listeners []string
		}{
			{flag("a", 6, 6), "map[a:6 b:5 s:1]", 0, []string{"a"}},
			{flag("a", 2, 2), "map[a:2 b:5 s:1]", 1, []string{"a"}},
			{flag("a", 2, 3), "map[a:2 b:5 s:1]", 1, []string{"a"}},
			{unparsable("a"), "map[a:2 b:5 s:1]", 0, nil},
			{unparsable("never-good"), "map[a:2 b:5 s:1]", 0, []string{"never-good"}},
			{deleted("b"), "map[a:2 s:1]", 0, []string{"b"}},
			{flag("b", 1, 1), "map[a:2 b:1 s:1]", 1, []string{"b"}},
			{pipeline.Delete(pipeline.KindSegment, "s", 2), "map[a:2 b:1]", 0, nil},
			{deleted("a"), "map[b:1]", 0, []string{"a"}},
			{flag("a", 4, 4), "map[a:4 b:1]", 0, []string{"a"}},
		} {
			source.Add(sending(pipeline.Partial, step.change))
			assert.Equal(t, step.want, db.contents())
			assert.Equal(t, step.rewrites, db.counted().inits, step.want)
			assert.Equal(t, step.listeners, received(flags, flagKey), step.want)
		}
	})
}

func TestTheFirstDataClearsBothKinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		pod(t, db, flag("a", 1, 1), segment("s", 1, "user"))
		time.Sleep(2 * time.Minute)
		c, _ := pod(t, db)
		assert.Equal(t, "map[]", db.contents())
		assert.Empty(t, c.AllFlagsState(user).ToValuesMap())
	})
}

func TestADeletionIsOneWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, source := pod(t, db, numbered(1000, atVersion(5))...)
		for _, deletion := range numbered(10, deleted) {
			source.Add(sending(pipeline.Partial, deletion))
		}
		written := db.counted()
		assert.Equal(t, counts{writes: 10, gets: written.gets}, written)
		tombstone, err := db.Get(ldstoreimpl.Features(), "9")
		require.NoError(t, err)
		assert.True(t, tombstone.Deleted)
		assert.Equal(t, 6, tombstone.Version)
	})
}

func TestASlowStoreDelaysNoChangeAndGetsThemMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		c, source := pod(t, db, append(numbered(30, atVersion(1)), flag("kill", 1, 1), flag("gone", 1, 1))...)
		db.set(faults{latency: time.Second})
		for _, deletion := range numbered(30, deleted) {
			source.Add(sending(pipeline.Partial, deletion))
		}
		for version := 2; version <= 50; version++ {
			source.Add(sending(pipeline.Partial, flag("kill", version, version), flag("gone", version, version)))
			require.Equal(t, version, c.settled().value("kill"), "no time has passed")
		}
		source.Add(sending(pipeline.Partial, deleted("gone")))

		time.Sleep(4 * time.Minute)
		assert.Equal(t, "map[kill:50]", db.contents())
		written := db.counted()
		assert.Zero(t, written.inits)
		assert.InDelta(t, 33, written.writes, 1, "one for each key, and those that were under way")
	})
}

func TestTheSlowerOfTwoPodsUndoesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, first := newDatabase(), []pipeline.Change{flag("a", 1, 1), flag("b", 1, 1), flag("c", 1, 1)}
		_, fast := pod(t, db, first...)
		_, slow := pod(t, db, first...)
		changes := []pipeline.Change{deleted("a"), flag("b", 2, 2), flag("b", 3, 3), deleted("c")}
		for _, change := range changes {
			fast.Add(sending(pipeline.Partial, change))
		}
		require.Equal(t, "map[b:3]", db.contents())
		for _, change := range changes {
			slow.Add(sending(pipeline.Partial, change))
			time.Sleep(time.Minute)
			assert.Equal(t, "map[b:3]", db.contents())
		}
		assert.Zero(t, db.counted().inits)

		fast.Add(sending(pipeline.Partial, flag("b", 1, 1)))
		assert.Equal(t, 1, db.counted().inits)
		slow.Add(sending(pipeline.Partial, flag("b", 1, 1)))
		assert.Zero(t, db.counted().inits, "one rewrite serves the fleet")
	})
}

func TestTheLastChangeBeforeAFaultIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, source := pod(t, db, flag("a", 5, 5), flag("b", 5, 5))
		db.set(faults{latency: time.Second})
		source.Add(sending(pipeline.Partial, flag("a", 1, 1)), fault)
		time.Sleep(45 * time.Second)
		assert.Equal(t, "map[a:1 b:5]", db.contents())
		db.set(faults{})
		time.Sleep(time.Minute)
	})
}

func TestANewPodWritesOnlyWhatDiffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		object := pipeline.Put(pipeline.KindFlag, "json", 1, []byte(`{"version":1,"variations":[{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7,"h":8,"i":9}]}`))
		db := filledBy(t, object, flag("a", 1, 1), flag("b", 1, 1), flag("c", 1, 1))
		time.Sleep(2 * time.Minute)
		ready(t, db.behind(scripted(serving(object, flag("a", 1, 1), flag("b", 2, 2)), "")))
		assert.Equal(t, "map[a:1 b:2 json:1]", db.contents())
		written := db.counted()
		assert.Equal(t, []int{0, 2}, []int{written.inits, written.writes})
	})
}

func TestTheMarksAreDeletedFlagsWhoseVersionsFit32Bits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2066, 12, 31, 0, 0, 0, 0, time.UTC)))
		db := filledBy(t, flag("a", 1, 1))
		for _, key := range []string{"$flagpipe-empty", "$flagpipe-confirmed", "$flagpipe-traced", "$flagpipe-turn"} {
			mark, err := db.Get(ldstoreimpl.Features(), key)
			require.NoError(t, err)
			var flag struct {
				Version int32
				Deleted bool
			}
			require.NoError(t, json.Unmarshal(mark.SerializedItem, &flag))
			assert.True(t, flag.Deleted)
			assert.Positive(t, flag.Version)
		}
	})
}

func TestAReadOnlyStoreIsNeverWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, source := newDatabase(), serving(flag("a", 5, 5), flag("b", 5, 5))
		c := ready(t, scripted(source, "").WithStore(db.builder(), subsystems.DataStoreModeRead))
		source.Add(sending(pipeline.Partial, deleted("a"), flag("b", 1, 1)))
		time.Sleep(time.Hour)
		assert.Equal(t, []int{-1, 1}, c.values("a", "b"))
		require.NoError(t, c.Close())
		assert.Equal(t, counts{closes: 1}, db.counted())
	})
}

func TestAnItemIsWrittenAfterThoseThatItNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, source := pod(t, db, requiring("a", 1, "b"), requiring("b", 1, "c"), matching(pipeline.KindFlag, "c", "s"), segment("s", 1, "user"))
		source.Add(sending(pipeline.Partial, deleted("c"), requiring("a", 2, "b"), requiring("b", 2, "d"), flag("d", 1, 1)))
		db.counted()
		assert.Equal(t, []string{"s", "c", "b", "a", "d", "b", "a", "c"}, db.order)
	})
}

func TestCloseWritesWhatIsLeftButDoesNotWaitLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		db.set(faults{latency: 100 * time.Millisecond})
		require.NoError(t, ready(t, db.behind(scripted(serving(flag("a", 1, 1)), ""))).Close())
		assert.Equal(t, "map[a:1]", db.contents())

		db.set(faults{latency: time.Minute})
		began := time.Now()
		require.NoError(t, ready(t, db.behind(scripted(serving(flag("a", 2, 2)), ""))).Close())
		assert.Equal(t, 5*time.Second, time.Since(began))
		time.Sleep(time.Minute)
	})
}

// pods starts a fleet on a store whose every call takes a millisecond.
func pods(t *testing.T, db *database, n int, items ...pipeline.Change) (send func(...pipeline.Change)) {
	var sources []*pipelinetest.Script
	for range n {
		_, source := pod(t, db, items...)
		sources = append(sources, source)
	}
	time.Sleep(2 * time.Minute)
	db.set(faults{latency: time.Millisecond})
	db.counted()
	t.Cleanup(func() { db.set(faults{}) })
	return func(changes ...pipeline.Change) {
		for _, source := range sources {
			source.Add(sending(pipeline.Partial, changes...))
		}
	}
}

// Writers that cross make the redigo adapter retry, and it keeps a connection for each retry.
func TestAFleetWritesManyChangesOnceAndInOneOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		send := pods(t, db, 20, numbered(150, atVersion(1))...)
		send(numbered(150, atVersion(2))...)
		time.Sleep(time.Minute)
		require.Equal(t, 150, db.counted().writes)
		assert.Len(t, db.offered, 150)
		assert.True(t, slices.IsSorted(db.offered))
	})
}

func TestAFleetRewritesOnceForARestoreAndKeepsTheNextChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		send := pods(t, db, 24, flag("a", 5, 5), flag("b", 1, 1))
		var versions []int
		db.afterWrite = func() { versions = append(versions, db.kinds[ldstoreimpl.Features()]["b"].Version) }
		db.set(faults{latency: 20 * time.Millisecond})
		send(flag("a", 1, 1))
		time.Sleep(50 * time.Millisecond)
		send(flag("b", 2, 2))
		time.Sleep(5 * time.Second)
		assert.Equal(t, "map[a:1 b:2]", db.contents())
		assert.Equal(t, 1, db.counted().inits)
		assert.True(t, slices.IsSorted(versions))
	})
}

func TestAWriterThatDiesInItsTurnDelaysTheOthersByTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, source := pod(t, db, three()...)
		_, err := db.Upsert(ldstoreimpl.Features(), "$flagpipe-turn", storedItem{Version: 101, Deleted: true})
		require.NoError(t, err)
		source.Add(sending(pipeline.Partial, flag("a", 2, 2)))
		time.Sleep(9 * time.Second)
		assert.Equal(t, allThree, db.contents())
		time.Sleep(2 * time.Second)
		assert.Equal(t, "map[a:2 b:1 c:1]", db.contents())
	})
}

func TestTheSameFlagsAsAnotherSDKWritesThemAreLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const members = `"key":"a","version":1,"variations":[1],"offVariation":0,"clientSide":true`
		db := newDatabase()
		db.rewriteAsAnotherSDK(nil)
		_, err := db.Upsert(ldstoreimpl.Features(), "a", storedItem{Version: 1, SerializedItem: []byte("{" + members + "}")})
		require.NoError(t, err)
		db.counted()
		source := serving(pipeline.Put(pipeline.KindFlag, "a", 1,
			[]byte("{"+members+`,"clientSideAvailability":{"usingMobileKey":false,"usingEnvironmentId":true}}`)))
		ready(t, db.behind(scripted(source, "")))
		beating(source, 30)
		written := db.counted()
		assert.Equal(t, []int{0, 0}, []int{written.inits, written.writes})
	})
}

func TestAnOverrideThatAnotherSDKHasStoredStaysWhileItIsInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, source, overrides := newDatabase(), serving(flag("a", 1, 1), flag("b", 1, 1)), serving(flag("a", 1, 100))
		ready(t, db.behind(overridden(source, overrides)))
		db.counted()
		db.put("a", 1<<30)
		source.Add(sending(pipeline.Partial, flag("a", 2, 2), flag("b", 2, 2)))
		beating(source, 30)
		assert.Equal(t, "map[a:1073741824 b:2]", db.contents())

		overrides.Add(sending(pipeline.Full))
		beating(source, 30)
		assert.Equal(t, "map[a:2 b:2]", db.contents())
		assert.Equal(t, 1, db.counted().inits)
	})
}

func TestAnOverrideThatARelayHasStoredIsLeftToIt(t *testing.T) {
	start := func(t *testing.T, overrides *pipelinetest.Script) (*database, *pipelinetest.Script) {
		db, source := filledBy(t, flag("b", 1, 1)), serving(flag("a", 1, 1), flag("b", 1, 1))
		for key, item := range map[string]storedItem{
			"a": {Version: 1, SerializedItem: flag("a", 1, 100).Object}, "$flagpipe-over-a": {Version: 1, Deleted: true},
		} {
			_, err := db.Upsert(ldstoreimpl.Features(), key, item)
			require.NoError(t, err)
		}
		db.counted()
		ready(t, db.behind(overridden(source, overrides)))
		beating(source, 30)
		written := db.counted()
		assert.Equal(t, []int{0, 0}, []int{written.inits, written.writes})
		source.Add(sending(pipeline.Partial, flag("a", 2, 2), flag("b", 2, 2)))
		return db, source
	}
	t.Run("by a pod that has it too, whatever the server changes", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			db, source := start(t, serving(flag("a", 1, 100)))
			beating(source, 30)
			assert.Equal(t, "map[a:1 b:2]", db.contents())
		})
	})
	t.Run("by any other pod, until the server changes that flag", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			db, _ := start(t, serving())
			assert.Equal(t, "map[a:2 b:2]", db.contents())
		})
	})
}

func TestAStoreOfTheLastReleaseOpensWithItsDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, date := newDatabase(), time.Now()
		db.rewriteAsAnotherSDK(map[string]int{"a": 2})
		marks := map[string]int{"$flagpipe-empty": 1, "$flagpipe-confirmed": int(date.Unix() - 915148800)}
		for key, version := range marks {
			_, err := db.Upsert(ldstoreimpl.Features(), key, storedItem{Version: version, Deleted: true})
			require.NoError(t, err)
		}
		time.Sleep(time.Hour)
		c := inOutage(t, db, "")
		assert.Equal(t, 2, c.value("a"))
		assert.Len(t, c.AllFlagsState(user).ToValuesMap(), 1)
		assert.WithinDuration(t, date, c.system.Composite().Status().ConfirmedAt, 0)
	})
}
