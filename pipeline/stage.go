package pipeline

import (
	"context"
	"iter"
)

// A Stage sees every change set before the store does, cached ones too. It
// returns the set, a rewritten one, or an error to reject it, which fails the
// source's attempt.
//
// Stages run on the loop, so a slow one delays everything. A rewrite must be
// idempotent, because the cache holds rewritten data, and must put new bytes
// in an item instead of changing those it has.
type Stage func(ctx context.Context, in StageInput) (ChangeSet, error)

// StageInput is what a [Stage] is given.
type StageInput struct {
	// Set is the change set as the previous stage left it.
	Set ChangeSet
	// Source is the name of the source that sent it, or "cache".
	Source string
	// Held is the data before Set is applied.
	Held View
}

// A View is read access to a snapshot of the data.
type View interface {
	// Get returns an item, and whether it is there.
	Get(kind Kind, key string) (Item, bool)
	// Len counts the items of all kinds.
	Len() int
	// All yields every item, in no particular order.
	All() iter.Seq[Item]
}
