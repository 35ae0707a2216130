package persist

import (
	"context"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A DB is a database of flags and segments, in the layout that LaunchDarkly's SDKs read.
// An item's Version is the one inside its object. A deleted item stays as a tombstone,
// which has a version and no object. Calls may overlap, since one that hangs is left behind.
type DB interface {
	// Get returns [Missing] for a key that has neither an item nor a tombstone.
	Get(ctx context.Context, id pipeline.ItemID) (pipeline.Change, error)
	// GetAll includes the tombstones.
	GetAll(ctx context.Context, kind pipeline.Kind) ([]pipeline.Change, error)
	// Upsert writes an item unless the stored version is as high, and reports whether it did.
	Upsert(ctx context.Context, item pipeline.Change) (bool, error)
	// ReplaceAll replaces every flag and segment with these, and marks the database as
	// initialized. If that is not atomic, it writes each kind in the order given.
	ReplaceAll(ctx context.Context, all []pipeline.Change) error
	// IsInitialized asks the database each time.
	IsInitialized(ctx context.Context) (bool, error)
}

// An AtomicDB writes a batch in one step, and never needs a rewrite to lower a version.
type AtomicDB interface {
	DB
	// PutAll writes the items, whatever their versions. It writes none, and reports
	// false, if the database no longer has guard at guard's version.
	PutAll(ctx context.Context, guard pipeline.Change, items []pipeline.Change) (bool, error)
}

// absent stands for the version of an item that is missing or deleted.
const absent = -1

// Missing is what a [DB] has for a key that was never written.
func Missing(id pipeline.ItemID) pipeline.Change { return pipeline.Delete(id.Kind, id.Key, absent) }
