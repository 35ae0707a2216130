package ldsdk_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestAFlagThatTheSDKCannotParseHoldsUpNoOther(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		source := serving(flag("a", 1, 1), unparsable("b"), flag("c", 1, 1), pipeline.Put("widget", "w", 1, []byte("[]")))
		c := f.ready(t, scripted(source, ""))
		values := func() []int { return c.settled().values("a", "b", "c") }
		assert.Equal(t, []int{1, -1, 1}, values())

		source.Add(sending(pipeline.Full, unparsable("a"), unparsable("b"), flag("c", 2, 2)))
		assert.Equal(t, []int{1, -1, 2}, values(), "an earlier good version stays")
		assert.Len(t, c.AllFlagsState(user).ToValuesMap(), 2)
		assert.Len(t, c.logs.With("key=a"), 1)
		assert.Len(t, c.logs.With("key=b"), 1)

		source.Add(sending(pipeline.Partial, deleted("a"), flag("b", 3, 3)))
		assert.Equal(t, []int{-1, 3, 2}, values())

		source.Add(sending(pipeline.Partial, unparsable("a")))
		assert.Equal(t, []int{-1, 3, 2}, values(), "a deleted version does not come back")
	})
}

func TestTheLastGoodVersionNeedNotHaveBeenRead(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		source := serving(flag("a", 1, 1))
		c := f.ready(t, scripted(source, ""))
		source.Add(sending(pipeline.Partial, flag("a", 2, 2)), sending(pipeline.Partial, unparsable("a")),
			sending(pipeline.Partial, pipeline.Put(pipeline.KindFlag, "a", 100, []byte(`{"rules":7}`))))
		assert.Equal(t, 2, c.settled().value("a"))
	})
}

func TestTheCacheMayHaveTheLastGoodVersion(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		cache := cacheOf(t, flag("a", 1, 1), unparsable("b"))
		c := f.ready(t, scripted(pipelinetest.NewScript("new", sending(pipeline.Partial, unparsable("a"), flag("c", 1, 1))), cache))
		assert.Equal(t, []int{1, -1, 1}, c.values("a", "b", "c"))
		require.NoError(t, c.Close())

		c = f.ready(t, scripted(pipelinetest.NewScript("restarted", sending(pipeline.None)), cache))
		assert.Equal(t, []int{-1, -1, 1}, c.values("a", "b", "c"), "the cache has the server's bytes, so a restart loses it")
	})
}

func TestManyUnparsableFlagsMakeFewLogLines(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f form) {
		c := f.ready(t, scripted(serving(numbered(1000, unparsable)...), ""))
		time.Sleep(2 * time.Second)
		assert.Empty(t, c.AllFlagsState(user).ToValuesMap())
		assert.Len(t, c.logs.With("cannot parse"), loglimit.Burst)
	})
}
