package persist

import (
	"cmp"
	"time"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
)

const (
	// auditEvery is how often one process of the fleet compares the whole store. That
	// finds what no other rule can, such as the last write of a process that has exited.
	auditEvery = 10 * time.Minute
	// maxSingleReads is the most items that are read one at a time.
	maxSingleReads = 200
)

// pass reads the store, and writes what differs. An error leaves the rest for the next pass.
func (w *writer) pass() error {
	filled, err := w.readMarks()
	if err != nil {
		return err
	}
	// Without both marks, the store may be newer than its date says.
	marked := filled && !w.date.IsZero()
	if w.isBehind() || !marked && !w.data.Valid {
		return nil
	}
	w.compareAll = w.compareAll || !marked || w.rewriteDue != "" || len(w.tasks.due(w.data.ConfirmedAt)) > maxSingleReads
	if !w.compareAll && w.ownDate().Truncate(auditEvery).After(w.floor) {
		if w.compareAll, err = w.setDate(); err != nil || w.isBehind() {
			return err
		}
	}

	var stored items
	whole := w.compareAll
	if whole {
		stored, err = w.readAll(filled)
	} else {
		stored, err = w.readDue()
	}
	if err != nil {
		return err
	}

	upserts, falls := w.choose(stored)
	switch {
	case falls && !whole:
		w.compareAll = true // a rewrite keeps some of what is stored
		return w.pass()
	case falls:
		return w.write(stored, upserts, filled, cmp.Or(w.rewriteDue, "a version did not rise"))
	case len(upserts) > 0 || !marked || w.rewriteDue != "":
		return w.write(stored, upserts, filled, w.rewriteDue)
	default:
		return nil
	}
}

func (w *writer) ownDate() time.Time { return roundUp(w.data.ConfirmedAt) }

func (w *writer) isBehind() bool { return w.ownDate().Before(w.floor) }

func (w *writer) readMarks() (filled bool, _ error) {
	// The date is written after the other mark, so it is read first.
	if err := w.readDate(); err != nil {
		return false, err
	}
	mark, err := w.client.get(filledID)
	return mark.Version > 0, err
}

func (w *writer) readDate() error {
	mark, err := w.client.get(dateID)
	if err != nil {
		return err
	}
	date := dateOf(mark)
	if date.Before(w.date) { // a restart from a backup, or a rewrite that came late
		w.compareAll, w.outdatedUpTo = true, date
	}
	w.date, w.floor = date, later(unlessFuture(w.floor), unlessFuture(date))
	return nil
}

func (w *writer) readDue() (items, error) {
	stored := items{}
	for _, id := range w.tasks.due(w.data.ConfirmedAt) {
		item, err := w.client.get(id)
		if err != nil {
			return nil, err
		}
		stored[id] = item
	}
	return stored, nil
}

// readAll returns the whole store, with NotFound for each item that only this process
// has. It makes a task of every item.
func (w *writer) readAll(filled bool) (items, error) {
	if w.justRewritten && !filled {
		w.justRewritten = false
		return nil, errNotKept
	}
	stored, err := w.client.getAll()
	if err != nil {
		// One stored item that does not parse fails the whole read, until a rewrite.
		if unanswered(err) || w.justRewritten || w.readDate() != nil {
			return nil, err
		}
		stored, w.rewriteDue = items{}, "it cannot be read"
	}
	held, missing := 0, 0
	for item := range w.data.LastGood.All() {
		if !model.Known(item.Kind) {
			continue
		}
		held++
		if _, found := stored[item.ID()]; !found {
			stored[item.ID()] = model.NotFound()
			missing++
		}
	}
	if !filled {
		initialized, err := w.client.isInitialized()
		if err != nil {
			return nil, err
		}
		// Another SDK's rewrite removes both marks, and leaves nearly every item.
		if !initialized || !w.date.IsZero() || 2*missing >= held {
			w.rewriteDue = cmp.Or(w.rewriteDue, "it is empty")
		}
	}

	outdated := w.rewriteDue != "" || w.storeIsOutdated()
	for id, item := range stored {
		t := w.tasks.of(id)
		t.due = t.due || t.refusal == nil
		if outdated {
			t.outdate(item)
		}
	}
	w.compareAll, w.firstData, w.justRewritten, w.outdatedUpTo = false, false, false, time.Time{}
	return stored, nil
}

// storeIsOutdated reports whether all that the store holds is known to be older than the data.
func (w *writer) storeIsOutdated() bool {
	date := unlessFuture(w.date)
	if w.firstData {
		// What was written since the start may be newer than a transfer that was under way.
		date = cmp.Or(date, w.store.openedAt)
		return !date.After(w.store.openedAt) && !date.After(w.data.ConfirmedAt)
	}
	return !date.IsZero() && !date.After(w.outdatedUpTo)
}

// choose returns the upserts to make. It also reports whether some version must fall,
// which takes a rewrite. That waits while any stored item may be newer than ours.
func (w *writer) choose(stored items) (upserts items, falls bool) {
	upserts, inDoubt := items{}, false
	for id, item := range stored {
		t := w.tasks[id]
		switch wanted, differs := w.data.wanted(id, item); {
		case !differs:
			delete(w.tasks, id)
		case t.refusal != nil && !t.due:
		case !t.mayReplace(item, wanted, w.data.ConfirmedAt):
			inDoubt = true
		case wanted.Version > item.Version:
			upserts[id] = wanted
		default:
			falls, t.refusal = true, nil // what it refused was another version
		}
	}
	return upserts, falls && !inDoubt
}
