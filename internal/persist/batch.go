package persist

import (
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A batch is what one pass may write.
type batch struct {
	items        items
	lowers       bool // it lowers a version or deletes an item, as the server has
	needsRewrite bool // the store would decline an upsert of it
	heldBack     bool // some stored item stays, since it may be newer
}

// choose compares the stored items with the data, and keeps a task for each that differs.
func (w *writer) choose(stored items, whole bool) batch {
	b, record, unparsable := batch{items: items{}}, stored.record(), w.flags.Unparsable()
	marks := markState{turn: max(stored.get(turnID).Version, 0), date: stored.get(dateID).Version}
	isFirst := whole && w.comparedAt.IsZero()
	afterLoss := whole && w.lostWrites && stored.has(dateID)
	outdated := afterLoss && marks.date <= w.agreed.date && marks.turn <= w.agreed.turn
	for id, item := range stored {
		if isMark(item) {
			continue
		}
		wanted, differs := w.wanted(item, slices.Contains(unparsable, id))
		if !differs || stored.hides(wanted) {
			delete(w.tasks, id)
			continue
		}
		t := w.tasks.of(id)
		t.find(item, record.LoweredAt, isFirst || afterLoss)
		if isFirst && record.ConfirmedAt.IsZero() && w.data.Provenance().Trust == pipeline.Firsthand {
			t.leftover, t.leftoverAt = versionOf(item), time.Now()
		}
		if outdated {
			t.outdate(versionOf(item))
		}
		isOverride := item.Version >= label.FirstRaised
		_, inForce := w.overrides.Get(id.Kind, id.Key)
		isLost := w.rewriteDue != "" && item.Version == absent
		switch {
		case t.resting, isOverride && inForce: // a relay or another SDK has stored it, for its readers
		case !isLost && !w.mayReplace(t, item, wanted, record):
			b.heldBack = true
		default:
			b.items[id] = wanted
			b.lowers = b.lowers || !isOverride && versionOf(wanted) < versionOf(item)
			if wanted.Version <= item.Version && !w.client.isAtomic() {
				b.needsRewrite, t.refusal = true, nil // what it refused was another version
			}
		}
	}
	if whole {
		w.compareAll, w.comparedAt, w.lostWrites = false, deadline.Later(w.own.ConfirmedAt, w.own.ReadAt), false
		w.agreed = markState{turn: absent}
		if !b.heldBack {
			w.sharedLowering, w.agreed = record.LoweredAt, marks
		}
	}
	return b
}

// wanted returns what the store should hold in place of stored, and whether that differs.
// While an item does not parse, the store keeps the later of the two last good versions.
func (w *writer) wanted(stored pipeline.Change, isLastGood bool) (_ pipeline.Change, differs bool) {
	own, found := w.data.Get(stored.Kind, stored.Key)
	wanted, err := Missing(stored.ID()), error(nil)
	if found {
		wanted, _, err = AsStored(own)
	}
	switch {
	case err != nil || isLastGood:
		return wanted, err == nil && wanted.Version > stored.Version
	case wanted.Deleted:
		return pipeline.Delete(stored.Kind, stored.Key, stored.Version+1), !stored.Deleted
	default:
		// Another SDK may have stored the server's own bytes, or near enough. That is too
		// loose a test for an item that this process has seen change.
		isUnchanged := w.tasks[stored.ID()] == nil
		return wanted, wanted.Version != versionOf(stored) ||
			!label.SameContent(wanted.Object, stored.Object) && (!isUnchanged || !label.SameContent(own.Object, stored.Object))
	}
}
