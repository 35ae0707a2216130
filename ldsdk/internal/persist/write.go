package persist

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

// errNotKept is for a store that drops a write and returns no error. The SDK's adapters
// do so for a Redis that is read-only or full, and for an item too large for DynamoDB.
var errNotKept = errors.New("a write to the persistent store returned no error, and had no effect")

// write sets the date before any item, so that a process that lags stops at once. It
// rewrites the store if why gives a reason to.
func (w *writer) write(stored, upserts items, filled bool, why string) error {
	if !filled && why == "" {
		if _, err := w.client.upsert(filledID, filledMark); err != nil {
			return err
		}
	}
	if _, err := w.setDate(); err != nil || w.isBehind() {
		return err
	}

	// One item can fail a whole rewrite. Upserts find it, and get the others through.
	if why == "" || w.rewriteFailed {
		for _, id := range inWritingOrder(upserts) {
			if err := w.upsert(id, upserts[id]); err != nil {
				return err
			}
		}
	}
	if why == "" {
		return nil
	}
	return w.rewrite(stored, why)
}

// setDate gives the store this process's date, unless it has a later one. It reports
// whether this process was the first to do so.
func (w *writer) setDate() (first bool, _ error) {
	own := w.ownDate()
	if !own.After(w.date) {
		first, w.floor = own.After(w.floor), later(own, w.floor) // first, if the store's date is in the future
		return first, w.readDate()
	}
	first, err := w.client.upsert(dateID, dateMark(own))
	if err != nil {
		return false, err
	}
	if err := w.readDate(); err != nil {
		return false, err
	}
	if w.date.Before(own) {
		return false, errNotKept
	}
	return first, nil
}

// upsert writes an item and reads it back. If the store answers and does not have the
// item, the fault is taken to be that item's, and its task stays.
func (w *writer) upsert(id pipeline.ItemID, item model.Parsed) error {
	t := w.tasks[id]
	t.outdate(item) // should the item change before this write is known to have worked
	_, refusal := w.client.upsert(id, item)
	if unanswered(refusal) {
		return refusal
	}
	stored, err := w.client.get(id)
	if err != nil {
		return err
	}
	if stored.Version >= item.Version {
		delete(w.tasks, id)
		return nil
	}
	if t.refusal == nil {
		w.itemRetry.reset()
	}
	t.due, t.refusal = false, cmp.Or(refusal, errNotKept)
	return nil
}

// rewrite replaces the whole store with the data, and has the next pass read it back.
// Tombstones stay, and so does the stored version of an item that is refused or does not parse.
func (w *writer) rewrite(stored items, why string) error {
	all, changed := items{}, []pipeline.ItemID(nil)
	for id, item := range stored {
		if wanted, differs := w.data.wanted(id, item); differs && w.tasks.of(id).refusal == nil {
			item, changed = wanted, append(changed, id)
		}
		if item.Version != absent {
			all[id] = item
		}
	}
	if err := w.client.replaceAll(all, w.ownDate()); err != nil {
		w.rewriteDue, w.rewriteFailed = why, true // it may be half done
		return err
	}
	w.limit.Log(w.log, slog.LevelInfo, "persistent store rewritten", slog.String("reason", why), slog.Int("items", len(all)))
	for _, id := range changed {
		w.tasks[id] = &task{due: true, changed: true}
	}
	w.date, w.outdatedUpTo = w.ownDate(), time.Time{}
	w.rewriteDue, w.rewriteFailed, w.justRewritten, w.compareAll = "", false, true, true
	w.store.wakeWriter()
	return nil
}
