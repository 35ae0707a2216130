package ldsdk_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoreimpl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// A lagging pod has each state from its relay later than the server had it.
func TestAPodThatLagsUndoesNothing(t *testing.T) {
	a, other := func(version int) pipeline.Change { return flag("a", version, version) }, flag("other", 1, 1)
	for name, history := range map[string][][]pipeline.Change{
		"deleted and made again": {{a(5), other}, {other}, {a(1), other}},
		"restored":               {{a(5), other}, {a(6), other, flag("b", 1, 1)}, {a(1), other}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := newDatabase()
				_, fast := pod(t, db, history[0]...)
				_, slow := pod(t, db, history[0]...)
				time.Sleep(time.Minute)
				changedAt := time.Now()
				fast.Add(sending(pipeline.Full, history[1]...))
				time.Sleep(time.Minute)
				fast.Add(sending(pipeline.Full, history[2]...))
				require.Equal(t, "map[a:1 other:1]", db.contents())
				db.counted()

				slow.Add(asOf(changedAt, history[1]...))
				beating(fast, 30)
				slow.Add(sending(pipeline.Full, history[2]...))
				beating(slow, 30)
				assert.Equal(t, "map[a:1 other:1]", db.contents())
				assert.Zero(t, db.counted().writes)
			})
		})
	}
}

func TestARestoreUndoesNothingThatAnotherPodWroteInTheSameSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, fast := pod(t, db, flag("a", 1, 1), flag("b", 5, 5))
		_, slow := pod(t, db, flag("a", 1, 1), flag("b", 5, 5))
		time.Sleep(time.Hour + 100*time.Millisecond)
		fast.Add(sending(pipeline.Partial, flag("b", 1, 1)), sending(pipeline.Partial, flag("a", 2, 2)))
		require.Equal(t, "map[a:2 b:1]", db.contents())
		db.counted()

		slow.Add(sending(pipeline.Partial, flag("b", 1, 1)))
		time.Sleep(time.Hour)
		assert.Zero(t, db.counted().writes)
	})
}

func TestANewPodBehindALaggingRelayWritesOnceItHasCaughtUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := time.Now()
		time.Sleep(time.Minute)
		db := filledBy(t, flag("a", 2, 2), flag("new", 1, 1))
		relay := pipelinetest.NewScript("relay", asOf(before, flag("a", 1, 1), flag("gone", 1, 1)))
		start(t, db.behind(scripted(relay, "")))
		time.Sleep(time.Hour)
		assert.Equal(t, "map[a:2 new:1]", db.contents())

		relay.Add(asOf(time.Now(), flag("a", 3, 3)))
		assert.Equal(t, "map[a:3]", db.contents())
	})
}

func TestAStoreWithoutADateIsOverruledOnlyByDataConfirmedSinceTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		db.rewriteAsAnotherSDK(map[string]int{"a": 2, "b": 1, "$flagpipe-empty": 1}) // as earlier releases leave it
		relay := pipelinetest.NewScript("relay", asOf(time.Now().Add(-time.Minute), flag("a", 1, 1)))
		c := start(t, db.behind(scripted(relay, "")))
		time.Sleep(time.Hour)
		assert.Equal(t, []int{2, 1}, c.values("a", "b"))
		assert.Zero(t, db.counted().writes)

		relay.Add(sending(pipeline.None))
		time.Sleep(time.Second)
		assert.Equal(t, []int{1, -1}, c.settled().values("a", "b"), "it was a restore")
		assert.Equal(t, 1, db.counted().inits)
	})
}

func TestADateInTheFutureStopsNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, source := pod(t, db, three()...)
		_, err := db.Upsert(ldstoreimpl.Features(), "$flagpipe-confirmed", storedItem{Version: math.MaxInt32, Deleted: true})
		require.NoError(t, err)
		source.Add(sending(pipeline.Partial, flag("a", 2, 2)))
		assert.Equal(t, "map[a:2 b:1 c:1]", db.contents())

		db.put("b", 0)
		beating(source, 12)
		assert.Equal(t, "map[a:2 b:1 c:1]", db.contents(), "nor the comparison of the whole store")
	})
}

func TestAStoreThatRestartsFromABackupIsRepairedWithinAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, source := pod(t, db, three()...)
		restore := db.backup()
		time.Sleep(time.Minute)
		source.Add(sending(pipeline.Partial, flag("a", 2, 2), deleted("b"), flag("d", 1, 1)))
		time.Sleep(time.Hour)

		restore()
		time.Sleep(time.Minute)
		assert.Equal(t, "map[a:2 c:1 d:1]", db.contents())
	})
}

func TestOnePodComparesTheWholeStoreEveryTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		var sources []*pipelinetest.Script
		for range 5 {
			_, source := pod(t, db, three()...)
			sources = append(sources, source)
		}
		db.put("a", 5)     // by a pod that has since exited
		db.put("ghost", 1) // likewise
		db.put("b", 0)
		time.Sleep(time.Hour)
		assert.Equal(t, "map[a:5 c:1 ghost:1]", db.contents(), "they may be new, until a source confirms otherwise")

		beatAll := func(minutes int) {
			for range minutes {
				time.Sleep(time.Minute)
				for _, source := range sources {
					source.Add(sending(pipeline.None))
				}
			}
		}
		beatAll(5)
		assert.Equal(t, allThree, db.contents())
		db.counted()
		beatAll(60)
		assert.Equal(t, 6*2, db.counted().scans, "flags and segments")
	})
}

func TestAFlagThatIsOnlyNewIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, source := pod(t, db, three()...)
		time.Sleep(time.Hour)
		db.put("new", 1) // by another SDK, which sets no date
		source.Add(sending(pipeline.None))
		time.Sleep(5 * time.Second)
		source.Add(sending(pipeline.None))
		time.Sleep(5 * time.Minute) // a long poll interval
		require.NotZero(t, db.counted().scans)
		source.Add(sending(pipeline.Partial, flag("new", 1, 1)))
		beating(source, 5)
		assert.Equal(t, "map[a:1 b:1 c:1 new:1]", db.contents())
		assert.Zero(t, db.counted().writes)
	})
}

func TestAStoreWithAnItemThatCannotBeReadIsRewritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := filledBy(t, three()...)
		_, err := db.Upsert(ldstoreimpl.Features(), "a", storedItem{Version: 2, SerializedItem: []byte("{")})
		require.NoError(t, err)
		pod(t, db, three()...)
		time.Sleep(time.Second)
		assert.Equal(t, allThree, db.contents())
	})
}

func TestARewriteKeepsTheStoresVersionOfAFlagThatDoesNotParse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		db.put("broken", 7)
		_, source := pod(t, db, flag("a", 1, 1), unparsable("broken"), unparsable("never-good"))
		assert.Equal(t, "map[a:1 broken:7]", db.contents())

		source.Add(fault, sending(pipeline.None))
		beating(source, 20)
		assert.Equal(t, "map[a:1 broken:7]", db.contents())
	})
}
