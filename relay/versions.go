package relay

import (
	"math"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/pipeline"
)

// maxTombstones bounds their memory. The deletion after that is a full transfer.
const maxTombstones = 10_000

// versionChecked reports whether SDKs store items of this kind. They drop a
// change to one unless its version is above the last that they saw for its key.
func versionChecked(kind pipeline.Kind) bool {
	return kind == pipeline.KindFlag || kind == pipeline.KindSegment
}

// tombstones are the versions of the deletions sent since every open stream
// last got a full transfer.
type tombstones map[pipeline.ItemID]int

// winning returns c as it must be sent for an SDK to take it in place of held,
// or false if no form of it would be taken.
func (t *tombstones) winning(c pipeline.Change, held pipeline.Item, wasHeld bool) (pipeline.Change, bool) {
	if wasHeld && !labelled(held) {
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
	return c, labelled(c.Item) && (!seen || c.Version > toBeat)
}

// labelled reports whether an item's object carries its key and its version,
// which is where FDv1 clients and the Node SDK read them. One from a file may not.
func labelled(item pipeline.Item) bool {
	var inside struct {
		Key     string `json:"key"`
		Version *int   `json:"version"`
	}
	err := json.Unmarshal(item.Object, &inside, jsontext.AllowInvalidUTF8(true))
	return err == nil && inside.Key == item.Key && inside.Version != nil && *inside.Version == item.Version
}
