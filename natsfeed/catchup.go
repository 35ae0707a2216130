package natsfeed

import (
	"context"
	"fmt"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// This file is how a follower gets from what it holds to a beat's head.

// advance delivers the deltas one by one, as the publisher saw them. It gives
// way to a newer beat: after a slow send, what b names may have been removed.
func (f *follower) advance(ctx context.Context, b beat) error {
	for f.held.Revision < b.Head.Revision {
		next := f.held.Revision + 1
		delta, err := f.read(ctx, recordID{b.Epoch, deltaRecord, next})
		if err != nil {
			return err
		}
		if err := f.deliver(ctx, b, mark{next, delta.Selector}, delta); err != nil || len(f.latest) > 0 {
			return err
		}
	}
	return nil
}

// join starts from a selector alone, whichever source gave it. It delivers one
// change set: the steps on the way are history, and the first of them would
// make the follower Valid.
func (f *follower) join(ctx context.Context, b beat) error {
	set, err := f.since(ctx, b, f.held.Selector)
	if err != nil {
		return err
	}
	return f.deliver(ctx, b, b.Head, set)
}

// since returns the smallest change set that leads from selector to b's head.
func (f *follower) since(ctx context.Context, b beat, selector pipeline.Selector) (pipeline.ChangeSet, error) {
	if b.Head.is(selector) {
		return pipeline.ChangeSet{Intent: pipeline.None}, nil
	}
	deltas := pipeline.ChangeSet{Intent: pipeline.Partial, Selector: b.Head.Selector}
	resumable := b.Snapshot.is(selector)
	for revision := b.Snapshot.Revision + 1; revision <= b.Head.Revision; revision++ {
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
	return fullSet(new(store.Snapshot).Apply(snapshot).Apply(deltas)), nil
}

func (f *follower) read(ctx context.Context, id recordID) (_ pipeline.ChangeSet, err error) {
	if f.stream == nil {
		if f.stream, err = f.js.Stream(ctx, f.cfg.Stream); err != nil {
			return pipeline.ChangeSet{}, fmt.Errorf("opening the stream %q: %w", f.cfg.Stream, err)
		}
	}
	return readRecord(ctx, f.stream, id)
}

func fullSet(data *store.Snapshot) pipeline.ChangeSet {
	return pipeline.ChangeSet{Intent: pipeline.Full, Changes: data.Diff(nil), Selector: data.Selector()}
}
