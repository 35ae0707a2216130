package persist

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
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
		stored, err = w.client.get(ctx, slices.Concat(due, w.overrideMarks(due), recordIDs)...)
	}
	if err != nil {
		return err
	}

	b := w.choose(stored, whole)
	marksDue := (!marked || w.leftMixed) && !b.heldBack
	dateDue := audit && w.own.MayReplace(stored.record(), pipeline.Comparison{}) == nil
	w.missedWrites = !whole && (w.missedWrites || w.mayHaveMissedWrites(len(b.items) > 0))
	switch {
	case !whole && (b.needsRewrite || w.missedWrites && len(b.items) > 0):
		w.compareAll = true // a rewrite keeps some of what is stored
		return w.pass(ctx, justRewritten)
	case justRewritten && (b.needsRewrite || w.rewriteDue != ""):
		return errNotKept
	case b.needsRewrite || w.rewriteDue != "":
		return w.rewrite(ctx, stored, b)
	case len(b.items) > 0, marksDue, dateDue:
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
