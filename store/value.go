package store

import (
	"encoding/json"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

// FlagValue returns a put of a flag that is off, and serves value, which must be
// valid JSON, to every context. It is what "flagValues" means in a flag file.
//
// As an override it changes only what the live flag serves: see [Snapshot.WithOverrides].
func FlagValue(key string, value json.RawMessage) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, 1, label.ValueFlag(key, value))
}
