package persist

import (
	"fmt"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// maxOutdated bounds what is remembered of an item that changes while the store is away.
const maxOutdated = 64

// A task is an item that the store may not hold as this process does.
type task struct {
	outdated []int // versions that this process's data has left behind

	// found is the stored version, and foundAt when it was first read. loweredAt is the store's
	// last lowering at that time. dated means that the store's date is taken to hold for this
	// version, as it is at the start and after a loss.
	found              int
	foundAt, loweredAt time.Time
	dated              bool

	// leftover is a version that another program wrote. It was found at leftoverAt, in a store
	// with no date, when this process already had the server's own answer.
	leftover   int
	leftoverAt time.Time

	refusal error // from the last write
	resting bool  // it was refused, and is not yet to be tried again
}

func (t *task) outdate(version int) {
	if !slices.Contains(t.outdated, version) {
		t.outdated = append(t.outdated[max(len(t.outdated)-maxOutdated, 0):], version)
	}
}

// find notes the stored version. It starts again after a lowering, since the same version may have gone and come back.
func (t *task) find(stored pipeline.Change, loweredAt time.Time, dated bool) {
	if t.foundAt.IsZero() || t.found != stored.Version || !t.loweredAt.Equal(loweredAt) {
		t.found, t.foundAt, t.loweredAt, t.dated = stored.Version, time.Now(), loweredAt, dated
	}
}

type tasks map[pipeline.ItemID]*task

func (ts tasks) of(id pipeline.ItemID) *task {
	if ts[id] == nil {
		ts[id] = &task{}
	}
	return ts[id]
}

func (ts tasks) where(keep func(*task) bool) (ids []pipeline.ItemID) {
	for id, t := range ts {
		if keep(t) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (ts tasks) due() []pipeline.ItemID { return ts.where(func(t *task) bool { return !t.resting }) }

func (ts tasks) retryRefused() {
	for _, t := range ts {
		t.resting = false
	}
}

// refusal names the first item that the store refuses, if any, and counts the others.
func (ts tasks) refusal() error {
	ids := ts.where(func(t *task) bool { return t.refusal != nil })
	if len(ids) == 0 {
		return nil
	}
	first := slices.MinFunc(ids, pipeline.ItemID.Compare)
	name := fmt.Sprintf("%s %.256q", first.Kind, first.Key)
	if len(ids) > 1 {
		name += fmt.Sprintf(" and %d more", len(ids)-1)
	}
	return fmt.Errorf("the persistent store refuses %s (check its limit on an item's size): %w", name, ts[first].refusal)
}
