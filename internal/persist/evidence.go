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

// mayReplace reports whether the rule for copies lets wanted replace one stored item. held is
// the store's record. It may not describe this item, so it is first corrected by what this process
// knows of the stored version. Items are judged singly, so that one in doubt holds up no other.
func (w *writer) mayReplace(t *task, stored, wanted pipeline.Change, held pipeline.Provenance) bool {
	// If another program's item were newer than ours, the server would have sent it by now.
	if !t.leftoverAt.IsZero() && t.leftover == versionOf(stored) && time.Since(t.leftoverAt) > leftoverWait && w.flags.Status().State == flagpipe.Valid {
		return true
	}
	own := w.own
	var c pipeline.Comparison
	c.Added, c.Removed = stored.Deleted, wanted.Deleted
	if !c.Added && !c.Removed {
		c.Higher, c.Lower = wanted.Version > stored.Version, wanted.Version < stored.Version
	}
	if held.ConfirmedAt.IsZero() {
		held.ReadAt = w.openedAt
	}

	if own.ConfirmedAt.Before(held.ConfirmedAt) || own.ConfirmedAt.Equal(w.offeredDate) {
		// The store may be newer than this process. After a recent restore the items' versions
		// cannot tell, so a write then needs a higher revision.
		noRecentLowering := own.Traced && held.Traced && held.ConfirmedAt.Sub(deadline.Later(own.LoweredAt, held.LoweredAt)) > pipeline.MaxLag
		if !noRecentLowering && (held.Revision == 0 || own.Revision <= held.Revision) {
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
