package persist

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	// auditEvery is how often one process of the fleet compares the whole store. That
	// finds what no other rule can, such as the last write of a process that has exited.
	auditEvery = 10 * time.Minute
	// maxSingleReads is the most items that are read one at a time.
	maxSingleReads = 200
)

// pass reads the store, and writes what differs. An error leaves the rest for the next pass.
func (w *writer) pass(ctx context.Context, justRewritten bool) error {
	if w.data == nil {
		return nil
	}
	refusal := checkOwner(w.owner, w.own)
	owner := ownerID(w.own)
	if refusal != nil {
		owner = ownerID(w.owner)
	}
	marks, initialized, err := w.look(ctx, slices.Compact([]pipeline.ItemID{turnID, dateID, filledID, owner})...)
	switch {
	case err != nil:
		return err
	case refusal != nil && marks.has(owner):
		return refusal
	case w.turn.see(marks[turnID].Version):
		return errNotOurTurn
	}
	date := marks.record().ConfirmedAt
	if !date.IsZero() && date.Before(w.date) { // a restart from a backup, or a rewrite that came late
		w.distrustStore()
	}
	w.date = date
	if date.Sub(w.own.ConfirmedAt) > pipeline.MaxLag && initialized && marks.has(owner) {
		return nil // the rule would refuse every item
	}

	marked := marks.has(filledID) && marks.has(dateID) && marks.has(owner)
	audit := marked && w.own.ConfirmedAt.Truncate(auditEvery).After(deadline.Later(date, w.comparedAt))
	if audit {
		if err := w.holdTurn(ctx); err != nil {
			return err
		}
	}
	due := w.tasks.due()
	whole := w.compareAll || audit || !marked || !initialized || w.rewriteDue != "" || len(due) > maxSingleReads
	var stored items
	if whole {
		stored, err = w.readAll(ctx, initialized, justRewritten)
	} else if len(due) > 0 {
		// The marks are written before the items, so they are read after them.
		stored, err = w.client.get(ctx, append(due, recordIDs...)...)
	}
	if err != nil {
		return err
	}

	b := w.choose(stored, whole)
	w.missedWrites = !whole && (w.missedWrites || w.mayHaveMissedWrites(len(b.items) > 0))
	switch {
	case !whole && (b.falls || w.missedWrites && len(b.items) > 0):
		w.compareAll = true // a rewrite keeps some of what is stored
		return w.pass(ctx, justRewritten)
	case justRewritten && (b.falls || w.rewriteDue != ""):
		return errNotKept
	case b.falls || w.rewriteDue != "":
		return w.rewrite(ctx, stored, b)
	case len(b.items) > 0, (!marked || w.leftMixed) && !b.heldBack, audit && w.own.MayReplace(stored.record(), pipeline.Comparison{}) == nil:
		err = w.write(ctx, stored, b)
	}
	if err != nil {
		return err
	}
	w.passed = w.own
	return w.endTurn(ctx)
}

// mayHaveMissedWrites reports whether others have written states that this process never held.
// What they wrote may have been undone since, and is then in none of the tasks. A skipped
// revision shows that. Under FDv1, so does a store that is later and yet lacks a change.
func (w *writer) mayHaveMissedWrites(lacksChange bool) bool {
	skipped := w.passed.Revision != 0 && w.own.Revision > w.passed.Revision+1
	return w.date.After(w.passed.ConfirmedAt) && (skipped || lacksChange)
}

// readAll returns the whole store, with Missing for each item that only this process has.
func (w *writer) readAll(ctx context.Context, initialized, justRewritten bool) (items, error) {
	stored, err := w.client.getAll(ctx)
	if err != nil {
		// One stored item that does not parse fails the whole read, until a rewrite.
		if errors.Is(err, errNoAnswer) || justRewritten {
			return nil, err
		}
		if stored, err = w.client.get(ctx, recordIDs...); err != nil {
			return nil, err
		}
		w.rewriteDue = "it cannot be read"
	}
	w.owner = stored.owner(w.own)
	if err := checkOwner(w.owner, w.own); err != nil {
		return nil, err
	}
	held, missing := 0, 0
	for item := range w.data.All() {
		if !sdkcheck.Known(item.Kind) {
			continue
		}
		held++
		if _, found := stored[item.ID()]; !found {
			stored[item.ID()] = Missing(item.ID())
			missing++
		}
	}
	// Another SDK's rewrite removes every mark, and leaves nearly every item.
	if !initialized || !stored.has(filledID) && (stored.has(dateID) || 2*missing >= held) {
		w.rewriteDue = cmp.Or(w.rewriteDue, "it is empty, or lacks most items")
	}
	return stored, nil
}

// A batch is what one pass may write.
type batch struct {
	items    items
	lowers   bool // it lowers a version or deletes an item, as the server has
	falls    bool // the store would decline an upsert of it
	heldBack bool // some stored item stays, since it may be newer
}

// choose compares the stored items with the data, and keeps a task for each that differs.
func (w *writer) choose(stored items, whole bool) batch {
	b, record, unparsable := batch{items: items{}}, stored.record(), w.flags.Unparsable()
	marks := glance{turn: max(stored.get(turnID).Version, 0), date: stored.get(dateID).Version}
	isFirst := whole && w.comparedAt.IsZero()
	afterLoss := whole && w.lostWrites && stored.has(dateID)
	outdated := afterLoss && marks.date <= w.agreed.date && marks.turn <= w.agreed.turn
	for id, item := range stored {
		if isMark(item) {
			continue
		}
		wanted, differs := w.wanted(item, slices.Contains(unparsable, id))
		if !differs {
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
		case t.resting, isOverride && inForce: // another SDK has stored it, for its readers
		case !isLost && !w.mayReplace(t, item, wanted, record):
			b.heldBack = true
		default:
			b.items[id] = wanted
			b.lowers = b.lowers || !isOverride && versionOf(wanted) < versionOf(item)
			if wanted.Version <= item.Version && !w.client.isAtomic() {
				b.falls, t.refusal = true, nil // what it refused was another version
			}
		}
	}
	if whole {
		w.compareAll, w.comparedAt, w.lostWrites = false, deadline.Later(w.own.ConfirmedAt, w.own.ReadAt), false
		w.agreed = glance{turn: absent}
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
