package ldsdk

import (
	"bytes"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// relayOverrides are the items in a relay's data that are its overrides. They are served
// over a persistent store's data, even when the rest of the relay's data is too old to be.
type relayOverrides map[pipeline.ItemID]model.Parsed

// An overrideFinder picks a relay's overrides out of its data, where only values are marked.
type overrideFinder struct {
	// plain is the latest data that had no overrides. While the server's data is the
	// same, whatever differs from it is an override.
	plain *store.Snapshot
}

func (f *overrideFinder) find(data *store.Snapshot, serverDigest string) relayOverrides {
	if serverDigest == "" || serverDigest == data.Digest() {
		f.plain = data
		return nil
	}
	knowsPlain := f.plain != nil && f.plain.Digest() == serverDigest
	found := relayOverrides{}
	for item := range data.All() {
		overridden := bytes.Contains(item.Object, []byte(`"salt":"`+label.OverrideSalt+`"`))
		if knowsPlain {
			before, _ := f.plain.Get(item.Kind, item.Key)
			overridden = !bytes.Equal(before.Object, item.Object)
		}
		if !overridden || !model.Known(item.Kind) {
			continue
		}
		if parsed, err := model.Parse(item); err == nil {
			found[item.ID()] = parsed
		}
	}
	return found
}
