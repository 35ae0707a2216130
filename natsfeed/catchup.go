package natsfeed

import (
	"context"
	"fmt"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// changesTo returns the smallest change set that leads from what the follower holds to
// b's head. It folds the deltas into one, since b's record is true of the head alone.
func (f *follower) changesTo(ctx context.Context, b beat) (pipeline.ChangeSet, error) {
	// Outside its epoch a follower has only a selector, whichever source gave it.
	from, selector := b.Snapshot.Revision, f.held.Selector
	resumable := b.Snapshot.is(selector)
	if b.Epoch == f.epoch && f.held.Revision >= b.Oldest {
		from, selector, resumable = f.held.Revision, pipeline.Selector{}, true
	}
	if b.Head.is(selector) || resumable && from == b.Head.Revision {
		return pipeline.ChangeSet{Intent: pipeline.None}, nil
	}

	deltas := pipeline.ChangeSet{Intent: pipeline.Partial, Selector: b.Head.Selector}
	for revision := from + 1; revision <= b.Head.Revision; revision++ {
		delta, err := f.read(ctx, recordID{b.Epoch, deltaRecord, revision})
		if err != nil {
			return pipeline.ChangeSet{}, err
		}
		deltas.Changes = append(deltas.Changes, delta.Changes...)
		if (mark{revision, delta.Selector}).is(selector) {
			resumable, deltas.Changes = true, nil
		}
	}
	if resumable {
		return deltas, nil
	}

	snapshot, err := f.read(ctx, recordID{b.Epoch, snapshotRecord, b.Snapshot.Revision})
	if err != nil {
		return pipeline.ChangeSet{}, err
	}
	return new(store.Snapshot).Apply(snapshot).Apply(deltas).Full(), nil
}

func (f *follower) read(ctx context.Context, id recordID) (_ pipeline.ChangeSet, err error) {
	if f.stream == nil {
		f.stream, err = f.js.Stream(ctx, f.cfg.Stream)
		if err != nil {
			return pipeline.ChangeSet{}, fmt.Errorf("opening the stream %q: %w", f.cfg.Stream, err)
		}
	}
	return readRecord(ctx, f.stream, id)
}
