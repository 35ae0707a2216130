package main

import (
	"context"
	"fmt"

	"github.com/flagpipe/flagpipe/pipeline"
)

// refuseMassDeletion rejects a change set that would remove more than half of
// the items, if at least minItems are held.
func refuseMassDeletion(minItems int) pipeline.Stage {
	return func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
		if in.Set.Intent == pipeline.None || in.Held.Len() < minItems {
			return in.Set, nil
		}
		removed := map[pipeline.ItemID]bool{}
		if in.Set.Intent == pipeline.Full { // which removes whatever it does not list
			for item := range in.Held.All() {
				removed[item.ID()] = true
			}
		}
		for _, c := range in.Set.Changes {
			if _, held := in.Held.Get(c.Kind, c.Key); held && c.Deleted {
				removed[c.ID()] = true
			} else {
				delete(removed, c.ID())
			}
		}
		if 2*len(removed) > in.Held.Len() {
			return in.Set, fmt.Errorf("it would remove %d of %d items", len(removed), in.Held.Len())
		}
		return in.Set, nil
	}
}
