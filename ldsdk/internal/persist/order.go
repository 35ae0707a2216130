package persist

import (
	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

// inWritingOrder puts each item after those that it needs, and tombstones last.
// Whoever reads the store between two writes then finds no prerequisite missing.
func inWritingOrder(items items) []pipeline.ItemID {
	order := make([]pipeline.ItemID, 0, len(items))
	placed := make(map[pipeline.ItemID]bool, len(items))
	var place func(pipeline.ItemID)
	place = func(id pipeline.ItemID) {
		if placed[id] || items[id].Item == nil {
			return
		}
		placed[id] = true
		for _, needed := range model.Needs(items[id]) {
			place(needed)
		}
		order = append(order, id)
	}
	for id := range items {
		place(id)
	}
	for id := range items {
		if !placed[id] {
			order = append(order, id)
		}
	}
	return order
}
