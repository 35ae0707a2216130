package ldsdk_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestAFlagThatTheSDKCannotParseHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := serving(flag("a", 1, 1), unparsable("b"), flag("c", 1, 1), pipeline.Put("widget", "w", 1, []byte("[]")))
		c := ready(t, scripted(source, ""))
		values := func() []int { return c.settled().values("a", "b", "c") }
		assert.Equal(t, []int{1, -1, 1}, values())

		source.Add(sending(pipeline.Full, unparsable("a"), unparsable("b"), flag("c", 2, 2)))
		assert.Equal(t, []int{1, -1, 2}, values(), "an earlier good version stays")
		assert.Len(t, c.AllFlagsState(user).ToValuesMap(), 2)
		assert.Len(t, c.logs.With("key=a"), 1)
		assert.Len(t, c.logs.With("key=b"), 1)
		assert.Contains(t, c.logs.With("key=b")[0], "expected boolean, got string")

		source.Add(sending(pipeline.Partial, deleted("a"), flag("b", 3, 3)))
		assert.Equal(t, []int{-1, 3, 2}, values())

		source.Add(sending(pipeline.Partial, unparsable("a")))
		assert.Equal(t, []int{-1, 3, 2}, values(), "a deleted version does not come back")
	})
}

func TestTheLastGoodVersionNeedNotHaveBeenRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := serving(flag("a", 1, 1))
		c := ready(t, scripted(source, ""))
		source.Add(sending(pipeline.Partial, flag("a", 2, 2)), sending(pipeline.Partial, unparsable("a")),
			sending(pipeline.Partial, pipeline.Put(pipeline.KindFlag, "a", 100, []byte(`{"rules":7}`))))
		assert.Equal(t, 2, c.settled().value("a"))
	})
}

func TestTheCacheMayHaveTheLastGoodVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := cacheOf(t, flag("a", 1, 1), unparsable("b"))
		c := ready(t, scripted(pipelinetest.NewScript("new", sending(pipeline.Partial, unparsable("a"), flag("c", 1, 1))), cache))
		assert.Equal(t, []int{1, -1, 1}, c.values("a", "b", "c"))
		require.NoError(t, c.Close())

		restarted := pipelinetest.NewScript("restarted", fault)
		c = ready(t, scripted(restarted, cache))
		assert.Equal(t, []int{1, -1, 1}, c.values("a", "b", "c"), "and keeps it through a restart in an outage")
		assert.Zero(t, restarted.Attempts()[0].Selector, "the server is asked for everything, so that the fault shows again")
	})
}

func TestUnparsableItemsAreListedThoughNobodyReadsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brokenSegment := pipeline.Put(pipeline.KindSegment, "a", 1, []byte(`{"included":7}`))
		source := serving(flag("a", 1, 1), unparsable("b"), brokenSegment, pipeline.Put("widget", "w", 1, []byte("[]")))
		system := scripted(source, "")
		c := ready(t, system)
		listed := func() string {
			c.settled()
			return fmt.Sprint(system.Composite().Unparsable())
		}
		time.Sleep(time.Second)
		assert.Equal(t, "[{flag b} {segment a}]", listed())

		source.Add(sending(pipeline.Partial, unparsable("a"), flag("b", 2, 2)))
		assert.Equal(t, "[{flag a} {segment a}]", listed())

		source.Add(sending(pipeline.Full, flag("b", 2, 2)))
		assert.Equal(t, "[]", listed())
	})
}

func TestManyUnparsableFlagsMakeFewLogLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system := scripted(serving(numbered(1000, unparsable)...), "")
		c := ready(t, system)
		time.Sleep(2 * time.Second)
		assert.Len(t, system.Composite().Unparsable(), 1000)
		assert.Empty(t, c.AllFlagsState(user).ToValuesMap())
		assert.Len(t, c.logs.With("cannot parse"), loglimit.Burst)
	})
}
