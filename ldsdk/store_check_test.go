package ldsdk_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// beating has a source confirm its data once a minute.
func beating(source *pipelinetest.Script, minutes int) {
	for range minutes {
		time.Sleep(time.Minute)
		source.Add(sending(pipeline.None))
	}
}

func TestAWriteThatIsUndoneIsMadeAgain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		db := newDatabase()
		_, source := pod(t, f, db, three()...)
		source.Add(sending(pipeline.Partial, flag("a", 2, 2), deleted("b"), flag("d", 1, 1)))
		const current = "map[a:2 c:1 d:1]"
		assert.Equal(t, current, db.contents())

		time.Sleep(5 * time.Minute)
		slower, _ := pod(t, f, db, three()...)
		require.NoError(t, slower.Close())
		assert.Equal(t, allThree, db.contents())
		time.Sleep(time.Minute)
		assert.Equal(t, current, db.contents())

		time.Sleep(15 * time.Minute)
		db.counted()
		time.Sleep(10 * time.Minute)
		assert.Equal(t, counts{gets: 10}, db.counted(), "a quiet pod only looks for an emptied store")
	})
}

func TestWhatChangedWhileAPodWasAwayIsPutRight(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		db := newDatabase()
		_, source := pod(t, f, db, three()...)
		source.Add(fault)
		db.put("a", 5)     // by a pod that has since exited
		db.put("ghost", 1) // likewise; both have since been deleted
		db.put("b", 0)     // lost to a restart from a backup
		time.Sleep(time.Hour)
		source.Add(sending(pipeline.Partial, deleted("a"), deleted("ghost")))

		time.Sleep(time.Hour)
		assert.Equal(t, "map[a:5 b:1 c:1 ghost:1]", db.contents(), "they may be new, until a source vouches for their absence")
		beating(source, 2)
		assert.Equal(t, "map[b:1 c:1]", db.contents())

		source.Add(sending(pipeline.Partial, flag("ghost", 1, 1)))
		assert.Equal(t, "map[b:1 c:1 ghost:1]", db.contents(), "it can come back below its tombstone")
	})
}

func TestAFlagThatIsOnlyNewIsLeftAlone(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		db := newDatabase()
		_, source := pod(t, f, db, three()...)
		db.put("new", 1)
		source.Add(sending(pipeline.Full, three()...))
		time.Sleep(5 * time.Minute) // a long poll interval
		source.Add(sending(pipeline.Partial, flag("new", 1, 1)))
		beating(source, 5)
		assert.Zero(t, db.counted().writes)
	})
}

func TestARewriteKeepsTheStoresVersionOfAFlagThatDoesNotParse(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		db := newDatabase()
		db.put("broken", 7)
		_, source := pod(t, f, db, flag("a", 1, 1), unparsable("broken"), unparsable("never-good"))
		assert.Equal(t, "map[a:1 broken:7]", db.contents())

		source.Add(fault, sending(pipeline.None))
		beating(source, 20)
		assert.Equal(t, "map[a:1 broken:7]", db.contents())
	})
}
