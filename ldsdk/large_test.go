package ldsdk_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
)

func largeFlag(key string, value int) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, value, fmt.Appendf(nil,
		`{"key":%q,"version":%d,"variations":[%[2]d],"offVariation":0,"salt":%q}`, key, value, strings.Repeat("s", 1<<20)))
}

func TestEvaluationsDoNotWaitForALargeItemToBeParsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := serving(largeFlag("large", 1))
		c := ready(t, scripted(source, ""))
		assert.Equal(t, 1, c.value("large"))

		source.Add(sending(pipeline.Partial, largeFlag("large", 2)), sending(pipeline.Partial, largeFlag("large", 3)))
		synctest.Wait()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assert.Equal(t, 3, c.value("large"))
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<19), "a parse would copy its salt")
	})
}
