package store_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func snapshotOf(changes ...pipeline.Change) *store.Snapshot {
	return new(store.Snapshot).Apply(set(pipeline.Full, changes...))
}

// Relays use the digest as a selector, so it must not vary between processes or releases.
func TestDigestIsFixed(t *testing.T) {
	assert.Equal(t, "7e167b09d570e54d16589087f0feb709", snapshotOf(put("a", 1, "{}"), put("b", -2, "[]")).Digest())
}

func TestDigestTellsEveryFieldApart(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range []*store.Snapshot{
		snapshotOf(), snapshotOf(put("a", 1, "12")), snapshotOf(put("a", 2, "12")), snapshotOf(put("a", 1, "13")),
		snapshotOf(put("a1", 1, "2")), snapshotOf(pipeline.Put(pipeline.KindSegment, "a", 1, []byte("12"))),
		snapshotOf(put("a", 1, "1"), put("b", 1, "2")), snapshotOf(put("a", 1, "2"), put("b", 1, "1")),
	} {
		assert.False(t, seen[s.Digest()], "%v", s.Diff(nil))
		seen[s.Digest()] = true
	}
}

func TestAPayloadsVersionOnAnItemChangesNeitherItsDigestNorItsOrigin(t *testing.T) {
	const object = `{"key":"a","version":3}`
	own := new(store.Snapshot).ApplyFrom(set(pipeline.Full, put("a", 3, object)), store.Origin{Source: "first"})
	stamped := own.ApplyFrom(set(pipeline.Full, put("a", 40, object)), store.Origin{Source: "second"})
	assert.Equal(t, "9878aa9cc611eeffcc4eac9a4c2d3f81", own.Digest(), "as in earlier releases")
	assert.Equal(t, own.Digest(), stamped.Digest())

	item, _ := stamped.Get(pipeline.KindFlag, "a")
	assert.Equal(t, 40, item.Version)
	origin, _ := stamped.Origin(pipeline.KindFlag, "a")
	assert.Equal(t, "first", origin.Source)
}

func TestDigestDependsOnNoHistory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	change := func() pipeline.Change {
		key := "flag-" + strconv.Itoa(random.IntN(300))
		if random.IntN(3) == 0 {
			return pipeline.Delete(pipeline.KindFlag, key, 1)
		}
		return put(key, random.IntN(2), strconv.Itoa(random.IntN(2)))
	}
	s := snapshotOf(many(200)...)
	for range 2000 {
		s = s.Apply(set(pipeline.Partial, change(), change()))
		if random.IntN(8) > 0 {
			continue // so that several changes lie between two digests
		}
		asked := s.WithOverrides(snapshotOf(change()))
		items := asked.Diff(nil)
		random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
		require.Equal(t, snapshotOf(items...).Digest(), asked.Digest())
	}
}

func BenchmarkDigestAfterOneChange(b *testing.B) {
	for _, size := range []int{1000, 100_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			s := snapshotOf(many(size)...)
			s.Digest()
			for version := 2; b.Loop(); version++ {
				s = s.Apply(set(pipeline.Partial, put("flag-1", version, "1")))
				s.Digest()
			}
		})
	}
}
