package ldsdk

import (
	"bytes"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// relayOverrides are the items in a relay's data that are its overrides. They are served
// over a persistent store's data, even when the rest of the relay's data is too old to be.
type relayOverrides map[pipeline.ItemID]model.Parsed

func (r relayOverrides) has(id pipeline.ItemID) bool {
	_, found := r[id]
	return found
}

// An overrideFinder picks a relay's overrides out of its data, where they are not marked.
type overrideFinder struct {
	serverDigest string
	// baseline is the first data with that digest, or the latest without overrides.
	// Whatever has changed since then is an override, or the lifting of one.
	baseline *store.Snapshot
}

func (f *overrideFinder) find(data *store.Snapshot, serverDigest string) relayOverrides {
	none := serverDigest == "" || serverDigest == data.Digest()
	if none || serverDigest != f.serverDigest {
		f.serverDigest, f.baseline = serverDigest, data
	}
	if none {
		return nil
	}
	found := relayOverrides{}
	for item := range data.All() {
		before, _ := f.baseline.Get(item.Kind, item.Key)
		changed := !bytes.Equal(before.Object, item.Object)
		if !model.Known(item.Kind) || !isValueOverride(item) && (!changed || isValueOverride(before)) {
			continue
		}
		if parsed, err := model.Parse(item); err == nil {
			found[item.ID()] = parsed
		}
	}
	return found
}

// isValueOverride recognizes what "flagValues" makes. A server's flag has a salt.
func isValueOverride(item pipeline.Item) bool {
	return item.Kind == pipeline.KindFlag && item.Version == 1 && bytes.Contains(item.Object, []byte(`"salt":""`))
}
