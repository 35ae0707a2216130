package persist

import (
	"slices"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/pipeline"
)

// leftoverWait is how long an item that another program left in the store may be taken for a newer one.
const leftoverWait = pipeline.ClockAllowance

// mayReplace puts one item to the rule for copies. The store's record, held, may not cover
// that item, so it is first corrected by what this process knows of the stored version.
// Items are judged singly so that one in doubt holds up no other.
func (w *writer) mayReplace(t *task, stored, wanted pipeline.Change, held pipeline.Provenance) bool {
	// Were it newer than the server's fresh answer, it would have come from the server by now.
	if !t.leftoverAt.IsZero() && t.leftover == versionOf(stored) && time.Since(t.leftoverAt) > leftoverWait && w.flags.Status().State == flagpipe.Valid {
		return true
	}
	own := w.own
	var c pipeline.Comparison
	if c.Added, c.Removed = stored.Deleted, wanted.Deleted; !c.Added && !c.Removed {
		c.Higher, c.Lower = wanted.Version > stored.Version, wanted.Version < stored.Version
	}
	if held.ConfirmedAt.IsZero() {
		held.ReadAt = w.openedAt
	}

	if own.ConfirmedAt.Before(held.ConfirmedAt) || own.ConfirmedAt.Equal(w.lentDate) {
		// Others can write it, so an earlier date needs evidence that no restore can have falsified.
		calm := own.Traced && held.Traced && held.ConfirmedAt.Sub(deadline.Later(own.LoweredAt, held.LoweredAt)) > pipeline.MaxLag
		if !calm && (held.Revision == 0 || own.Revision <= held.Revision) {
			return false
		}
	} else if found := roundUp(t.foundAt); held.ConfirmedAt.After(found) && own.ConfirmedAt.Sub(found) > pipeline.MaxLag {
		held.ConfirmedAt = found // writes of other items have made this one no newer
	}
	if !held.LoweredAt.After(w.sharedLowering) {
		held.LoweredAt = time.Time{} // both have seen it, so it sets neither apart
	}

	if !c.Higher && !slices.Contains(t.outdated, versionOf(stored)) {
		own.LoweredAt = time.Time{} // it tells only of versions that this process has held
		if !t.dated {
			// Another SDK may have written it a moment ago, and moved no mark.
			held.ReadAt, c = t.foundAt, pipeline.Comparison{Lower: true}
			own.Revision = min(own.Revision, held.Revision)
		}
	}
	return own.MayReplace(held, c) == nil
}
