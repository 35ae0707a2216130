package ldsdk_test

import (
	"errors"
	"testing"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// filledBy returns a store as a fleet that had these items left it.
func filledBy(t *testing.T, items ...pipeline.Change) *database {
	db := newDatabase()
	c, _ := pod(t, configure, db, items...)
	require.NoError(t, c.Close())
	db.counted()
	return db
}

func TestAStaleCacheNeverOverwritesAPersistentStore(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		db, cache := filledBy(t, flag("a", 2, 2)), cacheOf(t, flag("a", 1, 1), flag("b", 1, 1))
		source := pipelinetest.NewScript("silent")
		c := f.start(t, db.behind(scripted(source, cache)))
		require.ErrorIs(t, c.err, ld.ErrInitializationTimeout)
		flags := c.GetFlagTracker().AddFlagChangeListener()
		time.Sleep(time.Minute)
		assert.Equal(t, "map[a:2]", db.contents())
		assert.Equal(t, []int{2, -1}, c.values("a", "b"), "it evaluates from the store")
		assert.Len(t, c.AllFlagsState(user).ToValuesMap(), 1)

		db.set(faults{down: true})
		assert.Equal(t, []int{1, 1}, c.values("a", "b"), "and from the cache while the store is down")
		db.set(faults{})
		time.Sleep(time.Second)
		assert.Equal(t, 2, c.value("a"))

		source.Add(sending(pipeline.Full, flag("a", 3, 3), flag("b", 1, 1)))
		assert.Equal(t, "map[a:3 b:1]", db.contents())
		assert.ElementsMatch(t, []string{"a", "b"}, received(flags, flagKey))
		db.counted()
		assert.Equal(t, 3, c.value("a"))
		assert.Zero(t, db.counted().gets)
	})
}

func TestTheCacheIsServedIfTheStoreHasNothingToOffer(t *testing.T) {
	for name, fault := range map[string]faults{"empty": {}, "down": {down: true}, "hung": {latency: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, f form) {
				db, cache := newDatabase(), cacheOf(t, flag("a", 1, 1))
				db.set(fault)
				c := f.ready(t, db.behind(scripted(pipelinetest.NewScript("silent"), cache)))
				assert.Equal(t, 1, c.value("a"))
				time.Sleep(time.Hour)
				assert.Equal(t, interfaces.DataSourceStateInterrupted, c.status().State)
				assert.Equal(t, "map[]", db.contents(), "it is not written")
			})
		})
	}
}

func TestTheOlderDataOfARelayThatIsCutOffIsNeitherServedNorWritten(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		cutOff := func(changes ...pipeline.Change) pipelinetest.Step {
			set := &pipeline.ChangeSet{Intent: pipeline.Full, Changes: changes, Selector: pipeline.Selector{State: "s"}}
			return pipelinetest.Send(pipeline.Result{Data: set, Age: time.Hour, CutOff: errors.New("cut off")})
		}
		db, relay := filledBy(t, flag("a", 2, 2), flag("b", 2, 2)), pipelinetest.NewScript("relay", cutOff(flag("a", 1, 1)))
		c := f.start(t, db.behind(scripted(relay, "")))
		time.Sleep(90 * time.Second)
		assert.Equal(t, 2, c.value("a"))
		assert.Zero(t, db.counted().writes)

		relay.Add(sending(pipeline.Full, flag("a", 3, 3), flag("b", 3, 3)))
		assert.Equal(t, "map[a:3 b:3]", db.contents())

		relay.Add(cutOff(flag("a", 1, 1)))
		time.Sleep(90 * time.Second)
		assert.Equal(t, "map[a:3 b:3]", db.contents(), "nor does its lack of a flag become a tombstone")
	})
}
