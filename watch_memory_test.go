package flagpipe_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// loading sends each change set that it is given, and keeps none.
func loading(sets <-chan *pipeline.ChangeSet) pipeline.Source {
	return pipeline.NewSource("v2", func(ctx context.Context, _ pipeline.Request, out chan<- result) error {
		for {
			select {
			case set := <-sets:
				_ = pipeline.Send(ctx, out, result{Data: set})
			case <-ctx.Done():
				return nil
			}
		}
	})
}

func TestWhatWatchersCost(t *testing.T) {
	const storeBytes = 4_000_000
	load := func(n int) *pipeline.ChangeSet {
		set := &pipeline.ChangeSet{Intent: pipeline.Full}
		for i := range storeBytes / 2000 {
			set.Changes = append(set.Changes, pipeline.Put(pipeline.KindFlag, fmt.Sprint(i), n, []byte(strings.Repeat(fmt.Sprintf("%2d", n), 1000))))
		}
		return set
	}

	story(t, "one that is not read pins a few loads, and still ends on the latest", func(t *testing.T) {
		before := heap()
		sets := make(chan *pipeline.ChangeSet)
		s := play(t, config{Synchronizers: sources(loading(sets))})
		updates := s.Watch(t.Context())
		for n := range 78 {
			sets <- load(n)
			synctest.Wait()
		}
		after := heap()
		assert.Less(t, after-before, int64(4*storeBytes))

		for u := range updates {
			if u.Snapshot == s.Snapshot() {
				assert.Len(t, u.Changes, u.Snapshot.Len())
				break
			}
		}
	})

	story(t, "but sees each ordinary change after a load", func(t *testing.T) {
		v2 := script("v2")
		s := play(t, config{Synchronizers: sources(v2)})
		updates := s.Watch(t.Context())
		s.then(v2, send(result{Data: load(1)}))
		for n := range 29 {
			s.then(v2, partial("", fmt.Sprint("a=", n)))
		}
		assert.Len(t, updates, 31)
	})

	story(t, "each owns its list", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1", "b=1")))})
		one, other := <-s.Watch(t.Context()), <-s.Watch(t.Context())
		slices.Reverse(one.Changes)
		require.Equal(t, "a=1 b=1", itemsOf(other.Changes))
	})
}
