package main

import (
	"context"
	"fmt"

	"github.com/flagpipe/flagpipe/pipeline"
)

type itemID struct {
	kind pipeline.Kind
	key  string
}

// refuseMassDeletion rejects a change set that would remove more than half of
// the items, if at least minItems are held.
func refuseMassDeletion(minItems int) pipeline.Stage {
	return func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
		if in.Set.Intent == pipeline.None || in.Held.Len() < minItems {
			return in.Set, nil
		}
		removed := map[itemID]bool{}
		if in.Set.Intent == pipeline.Full { // which removes whatever it does not list
			for item := range in.Held.All() {
				removed[itemID{item.Kind, item.Key}] = true
			}
		}
		for _, c := range in.Set.Changes {
			if _, held := in.Held.Get(c.Kind, c.Key); held && c.Deleted {
				removed[itemID{c.Kind, c.Key}] = true
			} else {
				delete(removed, itemID{c.Kind, c.Key})
			}
		}
		if 2*len(removed) > in.Held.Len() {
			return in.Set, fmt.Errorf("it would remove %d of %d items", len(removed), in.Held.Len())
		}
		return in.Set, nil
	}
}
