package ldsdk_test

import (
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

const allThree = "map[a:1 b:1 c:1]"

func three() []pipeline.Change {
	return []pipeline.Change{flag("a", 1, 1), flag("b", 1, 1), flag("c", 1, 1)}
}

func TestAnEmptiedStoreIsRefilledAtAFullTransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		c, source := pod(t, db, three()...)
		flags := c.GetFlagTracker().AddFlagChangeListener()

		time.Sleep(time.Second)
		db.empty()
		source.Add(sending(pipeline.Full, three()...))
		time.Sleep(time.Second)
		assert.Equal(t, allThree, db.contents(), "even one that changes nothing")

		db.empty()
		source.Add(sending(pipeline.Full, flag("a", 2, 2), flag("b", 1, 1), flag("c", 1, 1)))
		assert.Equal(t, "map[a:2 b:1 c:1]", db.contents())
		assert.True(t, db.IsInitialized())
		assert.Equal(t, []string{"a"}, received(flags, flagKey))
	})
}

// In real time, since the SDK's cache has a goroutine that only a collection stops.
func TestTheSDKsCacheDoesNotHideAnEmptiedStore(t *testing.T) {
	t.Run("with a client", func(t *testing.T) { // which is closed before the collection
		db, source := newDatabase(), serving(three()...)
		ready(t, scripted(source, "").WithStore(ldcomponents.PersistentDataStore(db).CacheForever(), subsystems.DataStoreModeReadWrite))
		testkit.Await(t, "the first rewrite", db.IsInitialized)
		db.empty()
		source.Add(sending(pipeline.Full, three()...))
		testkit.Await(t, "the refill", func() bool { return db.contentsNow() == allThree })
	})
	runtime.GC()
}

func TestAnEmptiedStoreIsRefilledWithinAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		_, source := pod(t, db, three()...)
		time.Sleep(time.Hour)
		assert.Equal(t, counts{gets: 180}, db.counted(), "a look reads three marks")

		db.empty()
		time.Sleep(time.Minute)
		assert.Equal(t, allThree, db.contents())

		db.empty()
		source.Add(sending(pipeline.Partial, flag("a", 2, 2), flag("b", 2, 2), flag("c", 2, 2)))
		time.Sleep(time.Minute)
		db.counted()
		assert.True(t, db.IsInitialized(), "even when upserts have brought back every flag")
	})
}

func TestPodsLookAtDifferentTimesAndOneRefills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pods = 20
		db := newDatabase()
		for range pods {
			pod(t, db, three()...)
		}
		busySeconds := 0
		for range 60 {
			time.Sleep(time.Second)
			busySeconds += min(db.counted().gets, 1)
		}
		assert.Greater(t, busySeconds, 5)

		db.empty()
		time.Sleep(time.Minute)
		assert.Equal(t, 1, db.counted().inits)
	})
}

func TestAnotherSDKsRewriteIsNotTakenForAnEmptiedStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		pod(t, db, three()...)
		db.rewriteAsAnotherSDK(map[string]int{"a": 2, "b": 1}) // it is ahead, and has seen c deleted
		time.Sleep(time.Hour)
		assert.Equal(t, "map[a:2 b:1]", db.contents())

		db.empty()
		db.put("a", 2) // whereas one upsert does not make a store whole
		time.Sleep(time.Minute)
		assert.Equal(t, "map[a:2 b:1 c:1]", db.contents())
	})
}

func TestADeadStoreIsBroughtUpToDateWhenItIsBack(t *testing.T) {
	for name, outage := range map[string]struct {
		meanwhile func(*database)
		rewrites  int
	}{
		"as it was":     {func(*database) {}, 0},
		"from a backup": {func(db *database) { db.put("a", 1) }, 0},
		"empty":         {(*database).empty, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := newDatabase()
				c, source := pod(t, db, three()...)
				statuses := c.GetDataStoreStatusProvider().AddStatusListener()
				source.Add(sending(pipeline.Partial, flag("a", 2, 2)))
				db.counted()

				db.set(faults{down: true})
				source.Add(sending(pipeline.Partial, flag("b", 2, 2)), sending(pipeline.Partial, deleted("c")))
				assert.Equal(t, []int{2, 2, -1}, c.settled().values("a", "b", "c"))
				time.Sleep(time.Hour)
				assert.InDelta(t, 150, db.counted().refused, 15)
				require.ErrorContains(t, c.storeError(), "the database refuses")
				assert.Equal(t, interfaces.DataSourceStateValid, c.status().State)

				outage.meanwhile(db)
				db.set(faults{})
				time.Sleep(500 * time.Millisecond) // the SDK's health check
				assert.Equal(t, "map[a:2 b:2]", db.contents())
				require.NoError(t, c.storeError())
				assert.Equal(t, outage.rewrites, db.counted().inits)
				assert.True(t, c.GetDataStoreStatusProvider().IsStatusMonitoringEnabled())
				assert.Equal(t, []string{"false", "true"}, received(statuses, func(s interfaces.DataStoreStatus) string { return fmt.Sprint(s.Available) }))
			})
		})
	}
}

func TestAStoreThatRefusesWritesIsRetriedSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		db.set(faults{refusesWrites: true})
		c := ready(t, db.behind(scripted(serving(three()...), "")))
		unread := c.GetDataStoreStatusProvider().AddStatusListener()
		time.Sleep(time.Hour)
		assert.InDelta(t, 150, db.counted().refused, 15)
		require.ErrorContains(t, c.storeError(), "the database refuses")

		db.set(faults{})
		time.Sleep(31 * time.Second)
		assert.Equal(t, allThree, db.contents())
		assert.LessOrEqual(t, len(received(unread, func(interfaces.DataStoreStatus) string { return "" })), 2, "the status does not flap")
		assert.True(t, c.GetDataStoreStatusProvider().GetStatus().Available)
	})
}

func TestAStoreThatIsLostInAnOutageIsRepairedWithItsTrueDate(t *testing.T) {
	for name, lose := range map[string]func(*database){"all of it": (*database).empty, "only $inited": (*database).uninitialize} {
		for _, startedInIt := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", startedInIt), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					db, confirmedAt := newDatabase(), time.Now()
					c, source := pod(t, db, three()...)
					source.Add(fault)
					if startedInIt {
						require.NoError(t, c.Close())
						inOutage(t, db, "")
					}
					time.Sleep(time.Hour)
					require.Zero(t, db.counted().inits)

					lose(db)
					time.Sleep(time.Minute)
					assert.Equal(t, allThree, db.contents())
					assert.True(t, db.IsInitialized())
					newcomer := inOutage(t, db, "")
					assert.Equal(t, 1, newcomer.value("a"))
					assert.WithinDuration(t, confirmedAt, newcomer.system.Composite().Status().ConfirmedAt, 0)
					time.Sleep(time.Hour)
					assert.Equal(t, 1, db.counted().inits)
				})
			})
		}
	}
}
