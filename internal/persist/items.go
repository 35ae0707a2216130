package persist

import (
	"maps"
	"slices"

	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"

	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
)

// items are flags and segments as the store has them, tombstones included.
type items map[pipeline.ItemID]pipeline.Change

func (m items) get(id pipeline.ItemID) pipeline.Change {
	if item, found := m[id]; found {
		return item
	}
	return Missing(id)
}

func versionOf(item pipeline.Change) int {
	if item.Deleted {
		return absent
	}
	return item.Version
}

// AsStored returns an item as the Go SDK writes it, and the items that it needs.
func AsStored(item pipeline.Item) (_ pipeline.Change, needs []pipeline.ItemID, err error) {
	codec, stored := ldmodel.NewJSONDataModelSerialization(), pipeline.Change{Item: item}
	if item.Kind == pipeline.KindSegment {
		segment, err := codec.UnmarshalSegment(item.Object)
		if err != nil || segment.Deleted {
			return Missing(item.ID()), nil, err
		}
		stored.Version = segment.Version
		stored.Object, err = codec.MarshalSegment(segment)
		return stored, sdkcheck.SegmentNeeds(&segment), err
	}
	flag, err := codec.UnmarshalFeatureFlag(item.Object)
	if err != nil || flag.Deleted {
		return Missing(item.ID()), nil, err
	}
	stored.Version = flag.Version
	stored.Object, err = codec.MarshalFeatureFlag(flag)
	return stored, sdkcheck.FlagNeeds(&flag), err
}

// inWritingOrder puts each item after those that it needs, and tombstones last. Whoever
// reads the store between two writes then finds no prerequisite missing. Every process
// has the same order, since writers that cross can use up an adapter's connections.
func (m items) inWritingOrder() []pipeline.Change {
	order := make([]pipeline.Change, 0, len(m))
	placed := make(map[pipeline.ItemID]bool, len(m))
	var place func(pipeline.ItemID)
	place = func(id pipeline.ItemID) {
		if placed[id] || m.get(id).Deleted {
			return
		}
		placed[id] = true
		_, needs, _ := AsStored(m[id].Item) // one that does not parse needs nothing
		for _, needed := range needs {
			place(needed)
		}
		order = append(order, m[id])
	}
	ids := slices.SortedFunc(maps.Keys(m), pipeline.ItemID.Compare)
	for _, id := range ids {
		place(id)
	}
	for _, id := range ids {
		if !placed[id] {
			order = append(order, m[id])
		}
	}
	return order
}
