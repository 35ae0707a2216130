package persist

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

// errNotKept is for a store that drops a write and returns no error. The SDK's adapters
// do so for a Redis that is read-only or full, and for an item too large for DynamoDB.
var errNotKept = errors.New("a write to the persistent store returned no error, and had no effect")

// recordAfter returns the store's record once b is written. It also updates sharedLowering and agreed.
func (w *writer) recordAfter(stored items, b batch) pipeline.Provenance {
	p, held := w.own, stored.record()
	if b.lowers && p.LoweredAt.Before(held.ConfirmedAt) { // this process has not seen it happen
		p.LoweredAt = p.ConfirmedAt
	}
	if p.LoweredAt.After(held.LoweredAt) {
		w.sharedLowering = p.LoweredAt
	}
	p.ConfirmedAt, p.LoweredAt = deadline.Later(p.ConfirmedAt, held.ConfirmedAt), deadline.Later(p.LoweredAt, held.LoweredAt)
	if w.agreed.turn > w.turn.value {
		w.agreed.date = secondsOf(p.ConfirmedAt)
	}
	if w.anonymous {
		p.Environment, p.Filter = "", ""
	}
	p.Environment, p.Filter = cmp.Or(p.Environment, w.owner.Environment), cmp.Or(p.Filter, w.owner.Filter)
	return p
}

// marksAfter returns the marks that the store should have once b is written.
func (w *writer) marksAfter(record pipeline.Provenance, b batch) []pipeline.Change {
	w.leftMixed = b.heldBack
	if b.heldBack {
		return append([]pipeline.Change{mark(mixedID, w.turn.end())}, marksOf(record)...)
	}
	return marksOf(record)
}

// write sets the marks before any item, so that they are never older than what they cover.
func (w *writer) write(ctx context.Context, stored items, b batch) error {
	atomic := w.client.isAtomic()
	if atomic {
		w.agreeTo(w.turn.end())
	} else if err := w.holdTurn(ctx); err != nil {
		return err
	}
	record := w.recordAfter(stored, b)
	if record.Revision < stored.get(revisionID).Version {
		record.Revision = 0 // the mark cannot fall, so it is left to lapse
	}
	marks := slices.DeleteFunc(w.marksAfter(record, b), func(m pipeline.Change) bool { return m.Version <= stored.get(m.ID()).Version })
	if atomic {
		return w.putAll(ctx, marks, b.items, record.ConfirmedAt)
	}
	for _, m := range marks {
		if _, err := w.client.upsert(ctx, m); err != nil {
			return err
		}
	}
	w.date = record.ConfirmedAt
	return w.upsertAll(ctx, b.items)
}

// putAll takes a turn, writes and ends the turn, in one step.
func (w *writer) putAll(ctx context.Context, marks []pipeline.Change, all items, date time.Time) error {
	guard := Missing(turnID)
	if w.turn.value > 0 {
		guard = mark(turnID, w.turn.value)
	}
	accepted, err := w.client.putAll(ctx, guard, slices.AppendSeq(append(marks, mark(turnID, w.turn.end())), maps.Values(all)))
	if err != nil || !accepted {
		w.agreed = markState{turn: absent}
		return cmp.Or(err, errNotOurTurn)
	}
	w.turn, w.date = turn{value: w.turn.end(), since: time.Now()}, date
	for id := range all {
		delete(w.tasks, id)
	}
	return nil
}

// upsertAll writes each item and reads it back. If the store answers and does not have
// the item, the fault is taken to be that item's, and its task stays.
func (w *writer) upsertAll(ctx context.Context, all items) error {
	for _, item := range all.inWritingOrder() {
		if err := w.holdTurn(ctx); err != nil {
			return err
		}
		_, refusal := w.client.upsert(ctx, item)
		if errors.Is(refusal, errNoAnswer) {
			return refusal
		}
		stored, err := w.client.get(ctx, item.ID())
		if err != nil {
			return err
		}
		t := w.tasks[item.ID()]
		if stored[item.ID()].Version > item.Version || versionOf(stored[item.ID()]) == versionOf(item) {
			delete(w.tasks, item.ID())
			continue
		}
		if t.refusal == nil {
			w.itemRetry.reset()
		}
		t.resting, t.refusal = true, cmp.Or(refusal, errNotKept)
	}
	return nil
}

// rewrite replaces the whole store, and reads it back. Tombstones stay, and so does the
// stored version of an item that is not in b, or that the store refuses.
func (w *writer) rewrite(ctx context.Context, stored items, b batch) error {
	if err := w.holdTurn(ctx); err != nil {
		return err
	}
	why := cmp.Or(w.rewriteDue, "a version did not rise")
	if w.rewriteFailed { // One item can fail a whole rewrite. Upserts find it.
		rising := items{}
		for id, item := range b.items {
			if item.Version > stored[id].Version {
				rising[id] = item
			}
		}
		if err := w.upsertAll(ctx, rising); err != nil {
			return err
		}
	}

	all := items{}
	for id, item := range stored {
		if wanted, found := b.items[id]; found && w.tasks.of(id).refusal == nil {
			item = wanted
			w.tasks[id].outdate(absent) // should the store drop it
		}
		if item.Version != absent && !isMark(item) {
			all[id] = item
		}
		if mark := OverrideMark(id); item.Version >= label.FirstRaised && stored.get(mark).Version != absent {
			all[mark] = stored[mark] // or else the next pass would lift it
		}
	}
	// The marks go last, since some stores write one item at a time.
	record := w.recordAfter(stored, b)
	list := append(append(all.inWritingOrder(), w.marksAfter(record, b)...), mark(turnID, w.turn.end()))
	if err := w.client.replaceAll(ctx, list); err != nil {
		w.rewriteDue, w.rewriteFailed = why, true // it may be half done
		return err
	}
	w.limit.Log(w.cfg.Log, slog.LevelInfo, "persistent store rewritten", slog.String("reason", why), slog.Int("items", len(all)))
	w.date, w.rewriteDue, w.rewriteFailed, w.compareAll = record.ConfirmedAt, "", false, true
	return w.pass(ctx, true)
}
