package ldsdk_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

func (c client) storeError() error { return c.settled().system.Composite().Status().StoreError }

func (c client) storeAvailable() bool {
	return c.settled().GetDataStoreStatusProvider().GetStatus().Available
}

func TestACallThatNeverReturnsIsReportedAndWritingResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, hold := newDatabase(), make(chan struct{})
		defer close(hold)
		c, source := pod(t, db, three()...)
		db.set(faults{holdCalls: hold})
		source.Add(sending(pipeline.Partial, flag("a", 2, 2)))
		time.Sleep(10 * time.Second)
		require.EqualError(t, c.storeError(), "the persistent store does not answer")
		assert.False(t, c.storeAvailable())
		assert.Equal(t, 2, c.value("a"))

		db.set(faults{})
		time.Sleep(time.Second)
		assert.Equal(t, "map[a:2 b:1 c:1]", db.contents(), "while the first call is still out")
		require.NoError(t, c.storeError())
		assert.True(t, c.storeAvailable())
	})
}

func TestTheCallsThatAreLeftHangingAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, hold := newDatabase(), make(chan struct{})
		c, source := pod(t, db, three()...)
		db.set(faults{holdCalls: hold})
		source.Add(sending(pipeline.Partial, flag("a", 2, 2)))
		time.Sleep(5 * time.Hour)
		assert.Equal(t, 32, db.counted().held)
		require.Error(t, c.storeError())

		db.set(faults{})
		close(hold)
		time.Sleep(31 * time.Second)
		assert.Equal(t, "map[a:2 b:1 c:1]", db.contents())
	})
}

func TestWritingResumesThoughTheSDKsHealthCheckHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, hold := newDatabase(), make(chan struct{})
		defer close(hold)
		c, source := pod(t, db, three()...)
		db.set(faults{down: true})
		source.Add(sending(pipeline.Partial, flag("a", 2, 2)))
		require.Error(t, c.storeError())
		db.set(faults{holdCalls: hold})
		time.Sleep(time.Second)

		db.set(faults{})
		time.Sleep(2 * time.Minute)
		assert.Equal(t, "map[a:2 b:1 c:1]", db.contents())
		assert.True(t, c.storeAvailable())
	})
}

func TestAStoreThatIsOnlySlowIsWrittenInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		db.set(faults{latency: 45 * time.Second})
		pod(t, db, three()...)
		time.Sleep(time.Hour)
		assert.Equal(t, allThree, db.contents())
		db.set(faults{})
		time.Sleep(time.Minute)
	})
}

func TestAWriteThatReturnsLateLeavesNoOlderData(t *testing.T) {
	for name, late := range map[string]struct {
		change pipeline.Change
		hold   func(chan struct{}) faults
	}{
		"an upsert": {flag("a", 6, 6), func(hold chan struct{}) faults { return faults{holdUpserts: hold} }},
		"a rewrite": {flag("a", 4, 4), func(hold chan struct{}) faults { return faults{holdInits: hold} }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db, hold := newDatabase(), make(chan struct{})
				_, source := pod(t, db, flag("a", 5, 5), flag("b", 1, 1), flag("c", 1, 1))
				db.set(late.hold(hold))
				source.Add(sending(pipeline.Partial, late.change))
				require.Equal(t, 1, db.counted().held)

				db.set(faults{})
				source.Add(sending(pipeline.Full, flag("a", 2, 2), flag("b", 2, 2)))
				time.Sleep(time.Minute)
				assert.Equal(t, "map[a:2 b:2]", db.contents())
				close(hold)
				assert.Equal(t, "map[a:2 b:2]", db.contents(), "no time has passed")
			})
		})
	}
}

func TestWritesThatAreDroppedInSilenceAreReportedAndMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		c, source := pod(t, db, three()...)
		db.set(faults{dropsWrites: true})
		time.Sleep(time.Minute)
		source.Add(sending(pipeline.Partial, flag("a", 2, 2), deleted("b")))
		time.Sleep(time.Hour)
		require.ErrorContains(t, c.storeError(), "had no effect")
		assert.False(t, c.storeAvailable())

		db.set(faults{})
		time.Sleep(31 * time.Second)
		assert.Equal(t, "map[a:2 c:1]", db.contents())
		assert.NoError(t, c.storeError())
	})
}

func TestARefusedItemCanStillBeRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		db.set(faults{maxSize: 1000})
		c, source := pod(t, db, segment("s", 5, "user"))
		source.Add(sending(pipeline.Partial, segment("s", 6, strings.Repeat("u", 2000))))
		require.Error(t, c.storeError())
		source.Add(sending(pipeline.Partial, segment("s", 4, "user")))
		assert.Equal(t, "map[s:4]", db.contents())
		assert.NoError(t, c.storeError())
	})
}

func TestAnItemThatTheStoreRefusesIsReportedAndHoldsUpNoOther(t *testing.T) {
	large := func(version int) pipeline.Change { return segment("large", version, strings.Repeat("u", 2000)) }
	for _, sizeError := range []bool{false, true} {
		t.Run(fmt.Sprint("error=", sizeError), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := newDatabase()
				db.set(faults{maxSize: 1000, sizeError: sizeError})
				c, source := pod(t, db, flag("a", 5, 5), large(1))
				time.Sleep(5 * time.Second)
				assert.Equal(t, "map[a:5]", db.contents())
				assert.True(t, db.IsInitialized())
				require.ErrorContains(t, c.storeError(), `the persistent store refuses segment "large"`)

				source.Add(sending(pipeline.Partial, large(2), flag("a", 1, 1), flag("b", 1, 1)))
				time.Sleep(5 * time.Second)
				assert.Equal(t, "map[a:1 b:1]", db.contents())
				beating(source, 120)
				db.counted()
				beating(source, 180)
				assert.LessOrEqual(t, db.counted().refused, 4, "about one try an hour")
				require.Error(t, c.storeError())
				assert.True(t, c.storeAvailable())

				source.Add(sending(pipeline.Partial, segment("large", 3, "user")))
				time.Sleep(time.Second)
				assert.Equal(t, "map[a:1 b:1 large:3]", db.contents())
				assert.NoError(t, c.storeError())
			})
		})
	}
}
