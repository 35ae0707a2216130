package store_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func put(key string, version int, object string) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, version, json.RawMessage(object))
}

func set(intent pipeline.Intent, changes ...pipeline.Change) pipeline.ChangeSet {
	return pipeline.ChangeSet{Intent: intent, Changes: changes}
}

func many(n int) []pipeline.Change {
	changes := make([]pipeline.Change, n)
	for i := range changes {
		changes[i] = put("flag-"+strconv.Itoa(i), 1, strconv.Itoa(i))
	}
	return changes
}

func TestZeroValueIsEmpty(t *testing.T) {
	var s store.Snapshot
	_, found := s.Get(pipeline.KindFlag, "a")
	assert.False(t, found)
	assert.Zero(t, s.Len())
	assert.Empty(t, slices.Collect(s.All()))
	assert.Empty(t, s.Diff(nil))
}

func TestSelector(t *testing.T) {
	selector := pipeline.Selector{State: "s1", Version: 1}
	s := new(store.Snapshot).Apply(pipeline.ChangeSet{Intent: pipeline.Full, Selector: selector})
	assert.Equal(t, selector, s.Selector())
	assert.Equal(t, selector, s.Apply(pipeline.ChangeSet{Intent: pipeline.None, Selector: pipeline.Selector{State: "x"}}).Selector())
	assert.Zero(t, s.Apply(set(pipeline.Partial)).Selector(), "data without a selector clears it")
	assert.Zero(t, s.Apply(pipeline.ChangeSet{Intent: pipeline.Full, Selector: pipeline.Selector{Version: 3}}).Selector())
}

func TestWhatChangesNothingGivesTheSameSnapshot(t *testing.T) {
	s := new(store.Snapshot).Apply(set(pipeline.Full, many(5000)...))
	reversed := many(5000)
	slices.Reverse(reversed)
	for name, same := range map[string]pipeline.ChangeSet{
		"none":             set(pipeline.None, put("x", 1, "1")),
		"invalid intent":   set(0, put("x", 1, "1")),
		"identical full":   set(pipeline.Full, reversed...),
		"identical put":    set(pipeline.Partial, put("flag-7", 1, "7")),
		"absent deletion":  set(pipeline.Partial, pipeline.Delete(pipeline.KindFlag, "x", 1)),
		"put and put back": set(pipeline.Partial, put("flag-7", 2, "8"), put("flag-7", 1, "7")),
	} {
		assert.Same(t, s, s.Apply(same), name)
	}
}

func TestDiffGoesByBytes(t *testing.T) {
	before := new(store.Snapshot).Apply(set(pipeline.Full, put("gone", 7, "1"), put("renumbered", 1, "1"), put("edited", 5, "1")))
	after := before.Apply(set(pipeline.Full, put("renumbered", 2, "1"), put("edited", 5, "2"), put("added", 1, "1")))
	assert.Equal(t, []pipeline.Change{
		put("added", 1, "1"), put("edited", 5, "2"), pipeline.Delete(pipeline.KindFlag, "gone", 7),
	}, after.Diff(before))
	renumbered, _ := after.Get(pipeline.KindFlag, "renumbered")
	assert.Equal(t, 2, renumbered.Version)
}

func TestOneChangeCopiesLittle(t *testing.T) {
	s := new(store.Snapshot).Apply(set(pipeline.Full, many(100_000)...))
	change := set(pipeline.Partial, put("flag-7", 2, "true"))
	assert.LessOrEqual(t, testing.AllocsPerRun(10, func() { s.Apply(change).Diff(s) }), 6.0)
	assert.Zero(t, testing.AllocsPerRun(10, func() { s.Get(pipeline.KindFlag, "flag-7") }))
	for _, c := range many(100_000) {
		item, _ := s.Get(c.Kind, c.Key)
		require.Equal(t, string(c.Object), string(item.Object))
	}
}

func TestAllStopsWhenTold(t *testing.T) {
	seen := 0
	for range new(store.Snapshot).Apply(set(pipeline.Full, many(10)...)).All() {
		if seen++; seen == 3 {
			break
		}
	}
	assert.Equal(t, 3, seen)
}

type model map[string]pipeline.Item

func (m model) apply(changes []pipeline.Change) model {
	for _, c := range changes {
		if id := string(c.Kind) + "/" + c.Key; c.Deleted {
			delete(m, id)
		} else {
			m[id] = c.Item
		}
	}
	return m
}

func (m model) objects() map[string]string {
	objects := map[string]string{}
	for id, item := range m {
		objects[id] = string(item.Object)
	}
	return objects
}

func modelOf(s *store.Snapshot) model {
	m := model{}
	for item := range s.All() {
		m[string(item.Kind)+"/"+item.Key] = item
	}
	return m
}

// Every key is used under three kinds, which share a hash and so a leaf.
func TestSnapshotsAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	kinds := []pipeline.Kind{pipeline.KindFlag, pipeline.KindSegment, "other"}
	snapshots, models := []*store.Snapshot{{}}, []model{{}}
	for range 120 {
		next, intent := maps.Clone(models[len(models)-1]), pipeline.Partial
		if random.IntN(8) == 0 {
			next, intent = model{}, pipeline.Full
		}
		changes := make([]pipeline.Change, random.IntN(1<<random.IntN(10)))
		for i := range changes {
			changes[i] = pipeline.Put(kinds[random.IntN(3)], strconv.Itoa(random.IntN(150)), random.IntN(3), fmt.Append(nil, random.IntN(3)))
			changes[i].Deleted = random.IntN(4) == 0
		}
		snapshots = append(snapshots, snapshots[len(snapshots)-1].Apply(set(intent, changes...)))
		models = append(models, next.apply(changes))
	}

	for i, s := range snapshots {
		require.Equal(t, models[i], modelOf(s), "later changes must leave snapshot %d alone", i)
		require.Len(t, models[i], s.Len())
		for _, want := range models[i] {
			got, _ := s.Get(want.Kind, want.Key)
			require.Equal(t, want, got)
		}

		j := random.IntN(len(snapshots))
		diff := s.Diff(snapshots[j])
		require.Equal(t, models[i].objects(), maps.Clone(models[j]).apply(diff).objects())
		require.True(t, slices.IsSortedFunc(diff, func(a, b pipeline.Change) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
		}))
		for _, c := range diff {
			old, _ := snapshots[j].Get(c.Kind, c.Key)
			require.NotEqual(t, string(old.Object), string(c.Object), "the diff lists only what differs")
		}
	}
}
