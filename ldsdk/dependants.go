package ldsdk

import (
	"maps"
	"slices"

	"github.com/flagpipe/flagpipe/pipeline"
)

// dependants has, for each prerequisite and segment, the items that name it.
type dependants map[pipeline.ItemID]map[pipeline.ItemID]struct{}

func (d dependants) add(id pipeline.ItemID, needs []pipeline.ItemID) {
	for _, needed := range needs {
		if d[needed] == nil {
			d[needed] = map[pipeline.ItemID]struct{}{}
		}
		d[needed][id] = struct{}{}
	}
}

func (d dependants) remove(id pipeline.ItemID, needs []pipeline.ItemID) {
	for _, needed := range needs {
		delete(d[needed], id)
		if len(d[needed]) == 0 {
			delete(d, needed)
		}
	}
}

// affectedBy returns the changed items and all that depend on them, each once.
func (d dependants) affectedBy(changed []pipeline.ItemID) (affected []pipeline.ItemID) {
	seen := make(map[pipeline.ItemID]bool, len(changed))
	for queue := slices.Clone(changed); len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !seen[id] {
			seen[id] = true
			affected = append(affected, id)
			queue = slices.AppendSeq(queue, maps.Keys(d[id]))
		}
	}
	return affected
}
