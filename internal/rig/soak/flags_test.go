package soak

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// The server's data is a function of its generation, so a snapshot can be judged
// with no history kept. Each generation is one change set: it stamps a flag with
// its number, then puts or deletes every flag of one group.
const (
	groups          = 8
	flagsPerGroup   = 5
	stampKey        = "generation"
	firstGeneration = groups // by which every group has been set
)

func put(key string, version int) pipeline.Change {
	// The padding makes a transfer span several reads.
	object := fmt.Appendf(nil, `{"key":%q,"version":%d,"salt":"%0200d"}`, key, version, version)
	return pipeline.Put(pipeline.KindFlag, key, version, object)
}

func changeSet(generation int) []pipeline.Change {
	changes := []pipeline.Change{put(stampKey, generation)}
	for i := range flagsPerGroup {
		key := "flag-" + strconv.Itoa(generation%groups*flagsPerGroup+i)
		if (generation+i)%7 == 0 {
			changes = append(changes, pipeline.Delete(pipeline.KindFlag, key, generation))
		} else {
			changes = append(changes, put(key, generation))
		}
	}
	return changes
}

// everything is the latest change to each flag. Those of the generation's own
// group come last, and only the first arrived of them are there.
func everything(generation, arrived int) []pipeline.Change {
	changes := []pipeline.Change{put(stampKey, generation)}
	for g := generation - groups + 1; g < generation; g++ {
		changes = append(changes, changeSet(g)[1:]...)
	}
	return slices.Concat(changes, changeSet(generation)[1:][:arrived], changeSet(generation - groups)[1:][arrived:])
}

// generationOf is zero for a snapshot with no stamp.
func generationOf(s *store.Snapshot) int {
	stamp, _ := s.Get(pipeline.KindFlag, stampKey)
	return stamp.Version
}

// isWhole reports whether s is exactly what the server held at some generation.
func isWhole(s *store.Snapshot) bool { return holds(s, flagsPerGroup) }

// isPatched reports whether s is partway through a generation, in order. An FDv1
// stream has no change sets: each of its events stands alone.
func isPatched(s *store.Snapshot) bool {
	for arrived := range flagsPerGroup {
		if holds(s, arrived) {
			return s.Selector().State == ""
		}
	}
	return false
}

func holds(s *store.Snapshot, arrived int) bool {
	present := 0
	for _, want := range everything(generationOf(s), arrived) {
		got, ok := s.Get(want.Kind, want.Key)
		if ok == want.Deleted || ok && (got.Version != want.Version || !bytes.Equal(got.Object, want.Object)) {
			return false
		}
		if ok {
			present++
		}
	}
	return s.Len() == present
}
