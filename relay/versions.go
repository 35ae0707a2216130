package relay

import (
	"math"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

// maxTombstones bounds their memory. The deletion after that is a full transfer.
const maxTombstones = 10_000

// tombstones are the versions of the deletions sent since every open stream last got a full
// transfer. SDKs drop a change unless its version is above the last that they saw for its key.
type tombstones map[pipeline.ItemID]int

// winning returns c as it must be sent for an SDK to take it in place of held,
// or false if no form of it would be taken. FDv1 clients and the Node SDK read the
// key and the version inside the object, where one from a file may lack them.
func (t *tombstones) winning(c pipeline.Change, held pipeline.Item, wasHeld bool) (pipeline.Change, bool) {
	if wasHeld && !label.Whole(held) {
		return c, false
	}
	if c.Deleted {
		if *t == nil {
			*t = tombstones{}
		}
		c.Version = held.Version + 1
		(*t)[c.ID()] = c.Version
		return c, len(*t) <= maxTombstones && held.Version < math.MaxInt32 // some SDKs read a version into 32 bits
	}
	toBeat, seen := (*t)[c.ID()]
	delete(*t, c.ID())
	if wasHeld {
		toBeat, seen = held.Version, true
	}
	return c, label.Whole(c.Item) && (!seen || c.Version > toBeat)
}
