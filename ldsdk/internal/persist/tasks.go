package persist

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const (
	// doubtFor is longer than a change takes to reach every process.
	doubtFor = 30 * time.Second
	// maxOutdated bounds what is remembered of an item that changes while the store is away.
	maxOutdated = 64
	// absent stands for the version of an item that is missing or deleted.
	absent = -1
)

// A task is an item that the store may not hold as this process does.
//
// The store's date is not proof enough that its item is the older one. Of two processes,
// the slower confirms the same data a moment later, and other SDKs set no date. So an
// item is replaced only if this process has seen it change, or has data that was
// confirmed well after it found the item in the store.
type task struct {
	due      bool  // the next pass reads the item
	changed  bool  // in this process's own data
	outdated []int // stored versions that are known to be older than this process's

	// The stored version that may be newer, and when it was found.
	doubted   int
	doubtedAt time.Time

	refusal error // from the last write
}

type tasks map[pipeline.ItemID]*task

func (ts tasks) of(id pipeline.ItemID) *task {
	if ts[id] == nil {
		ts[id] = &task{due: true}
	}
	return ts[id]
}

// addChanges takes a nil before for the first data.
func (ts tasks) addChanges(before, after *store.Snapshot) {
	for _, change := range after.Diff(before) {
		if !model.Known(change.Kind) {
			continue
		}
		t := ts.of(change.ID())
		t.due, t.changed = true, true
		if before != nil {
			old, _ := parse(before, change.ID())
			t.outdate(old)
		}
	}
}

// due lists the items that are worth reading, with data confirmed at the given time.
func (ts tasks) due(confirmedAt time.Time) (ids []pipeline.ItemID) {
	for id, t := range ts {
		if t.due || t.doubtIsOver(confirmedAt) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (ts tasks) retryRefused() {
	for _, t := range ts {
		t.due = t.due || t.refusal != nil
	}
}

// refusal names the first item that the store refuses, if any, and counts the others.
func (ts tasks) refusal() error {
	var ids []pipeline.ItemID
	for id, t := range ts {
		if t.refusal != nil {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	first := slices.MinFunc(ids, func(a, b pipeline.ItemID) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
	})
	name := fmt.Sprintf("%s %.256q", first.Kind, first.Key)
	if len(ids) > 1 {
		name += fmt.Sprintf(" and %d more", len(ids)-1)
	}
	return fmt.Errorf("the persistent store refuses %s (check its limit on an item's size): %w", name, ts[first].refusal)
}

func (t *task) outdate(stored model.Parsed) {
	if version := versionOf(stored); !slices.Contains(t.outdated, version) {
		t.outdated = append(t.outdated[max(len(t.outdated)-maxOutdated, 0):], version)
	}
}

func (t *task) doubtIsOver(confirmedAt time.Time) bool {
	return !t.doubtedAt.IsZero() && confirmedAt.Sub(t.doubtedAt) >= doubtFor
}

// mayReplace reports whether stored is older than wanted. If that is not known, the
// task waits for a later confirmation.
func (t *task) mayReplace(stored, wanted model.Parsed, confirmedAt time.Time) bool {
	version := versionOf(stored)
	if t.doubted == version && t.doubtIsOver(confirmedAt) {
		t.outdate(stored)
	}
	if t.changed && versionOf(wanted) > stored.Version || slices.Contains(t.outdated, version) {
		t.doubtedAt = time.Time{}
		return true
	}
	if t.doubtedAt.IsZero() || t.doubted != version {
		t.doubted, t.doubtedAt = version, time.Now()
	}
	t.due = false
	return false
}

func versionOf(item model.Parsed) int {
	if item.Item == nil {
		return absent
	}
	return item.Version
}

// parse returns NotFound for an item that is missing, deleted or unparsable. In the
// last case, ok is false.
func parse(data *store.Snapshot, id pipeline.ItemID) (_ model.Parsed, ok bool) {
	item, found := data.Get(id.Kind, id.Key)
	if !found {
		return model.NotFound(), true
	}
	parsed, err := model.Parse(item)
	if parsed.Item == nil {
		return model.NotFound(), err == nil
	}
	return parsed, true
}

// wanted returns what the store should hold for an item, and whether that differs from
// stored. While an item does not parse, the store keeps the later of the two last good versions.
func (d Data) wanted(id pipeline.ItemID, stored model.Parsed) (_ model.Parsed, differs bool) {
	wanted, parses := parse(d.LastGood, id)
	delivered, _ := d.Delivered.Get(id.Kind, id.Key)
	if lastGood, _ := d.LastGood.Get(id.Kind, id.Key); !parses || !bytes.Equal(delivered.Object, lastGood.Object) {
		return wanted, wanted.Version > stored.Version
	}
	if wanted.Item == nil {
		return model.Parsed{Version: stored.Version + 1}, stored.Item != nil
	}
	return wanted, wanted.Version != versionOf(stored) || !sameContent(id.Kind, wanted, stored)
}

func sameContent(kind pipeline.Kind, a, b model.Parsed) bool {
	x, y := jsontext.Value(model.SDKKind(kind).Serialize(a)), jsontext.Value(model.SDKKind(kind).Serialize(b))
	if bytes.Equal(x, y) {
		return true
	}
	// The SDK writes the members of a JSON variation in random order.
	lenient := jsontext.AllowInvalidUTF8(true)
	return x.Canonicalize(lenient) == nil && y.Canonicalize(lenient) == nil && bytes.Equal(x, y)
}
