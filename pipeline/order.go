package pipeline

import (
	"cmp"
	"fmt"
	"time"
)

// MaxLag is how long a change may take to reach a copy. Data is dated when it arrives,
// so dates that are closer than this do not show which of two copies is the newer.
const MaxLag = time.Minute

// A Comparison says how a copy's items differ from those held.
type Comparison struct {
	// Same means that both have the same data from the server.
	Same bool
	// Higher and Lower mean that some item has a higher, or a lower, version in the copy.
	Higher, Lower bool
	// Added and Removed mean that some item is only in the copy, or only in the data held.
	Added, Removed bool
}

// MayReplace is the one rule for every copy of the flags. It returns nil if the copy
// whose record is p may replace the data held. If not, the error says why, and wraps
// [ErrOtherEnvironment] or [ErrBehind]. docs/behaviour.md has the rule as a table.
func (p Provenance) MayReplace(held Provenance, items Comparison) error {
	switch {
	case p.IsForeignTo(held) && p.Verified && !held.Verified:
		return nil
	case differ(p.Environment, held.Environment):
		return fmt.Errorf("%w: %.80q is offered, and %.80q is held", ErrOtherEnvironment, p.Environment, held.Environment)
	case differ(p.Filter, held.Filter), p.Filter != "" && held.Filter == "" && held.Verified && !p.Verified: // the key's own source had none
		return fmt.Errorf("%w: those offered and those held have different payload filters", ErrOtherEnvironment)
	case p.Trust == Firsthand, items.Same, held.Trust <= Unconfirmed:
		return nil
	case p.Trust == Unconfirmed:
		return behind("no server has confirmed its data")
	case p.ConfirmedAt.Sub(held.latest()) > MaxLag:
		return nil
	case held.ConfirmedAt.Sub(p.latest()) > MaxLag:
		return p.confirmedBefore(held)
	default:
		return p.byVersions(held, items)
	}
}

// byVersions orders two copies whose dates are too close to do so.
func (p Provenance) byVersions(held Provenance, items Comparison) error {
	if p.Revision != 0 && held.Revision != 0 && p.Revision != held.Revision {
		if p.Revision < held.Revision {
			return behind(fmt.Sprintf("its data is the server's revision %d, and not yet %d", p.Revision, held.Revision))
		}
		return nil
	}

	// Versions mislead across a restore, so a copy that alone has seen one is the newer. Having
	// seen some restore does not show that a copy has seen one that comes after its date.
	ours := p.loweredWithin(MaxLag, held) && held.LoweredAt.Sub(p.latest()) <= ClockAllowance
	switch theirs := held.loweredWithin(MaxLag, p); {
	case theirs && !ours && !p.ConfirmedAt.IsZero():
		return behind("its data may be from before the server lowered a version or deleted an item")
	case !theirs && p.loweredWithin(ClockAllowance, held):
		return nil
	}

	// An item that only one copy has is new, unless the other may have seen it deleted.
	traced := p.Traced && held.Traced
	newer := items.Higher || traced && items.Added && !held.loweredWithin(ClockAllowance, p)
	older := items.Lower || traced && items.Removed && !p.loweredWithin(ClockAllowance, held)
	switch {
	case older && newer:
		return behind("some of its items are newer and some older")
	case older:
		return behind("its items are older")
	case !newer && p.latest().Before(held.latest()):
		return p.confirmedBefore(held)
	default:
		return nil
	}
}

// loweredWithin reports whether p has seen a lowering after other was confirmed, or at most margin before.
func (p Provenance) loweredWithin(margin time.Duration, other Provenance) bool {
	return !p.LoweredAt.IsZero() && other.latest().Sub(p.LoweredAt) <= margin
}

// IsForeignTo reports whether the two are known to hold different environments or filters.
func (p Provenance) IsForeignTo(held Provenance) bool {
	return differ(p.Environment, held.Environment) || differ(p.Filter, held.Filter)
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

func (p Provenance) confirmedBefore(held Provenance) error {
	return behind(fmt.Sprintf("its data was confirmed %v before the data held", held.latest().Sub(p.latest()).Round(time.Millisecond)))
}

func behind(why string) error { return fmt.Errorf("%s, so %w", why, ErrBehind) }

// Replacing returns the record of the data once the copy whose record is p has
// replaced what was held. What was known before, and is still true, stays.
func (p Provenance) Replacing(held Provenance, items Comparison) Provenance {
	if p.IsForeignTo(held) {
		held = Provenance{}
	}
	p.Environment, p.Filter = cmp.Or(p.Environment, held.Environment), cmp.Or(p.Filter, held.Filter)
	p.Verified = p.Verified || held.Verified
	if held.Trust <= Unconfirmed {
		return p
	}
	if p.Trust == Firsthand {
		return p.heardAfter(held, items)
	}
	if items.Same {
		// A copy that lags may pass through an earlier state that equals the one held.
		if lags := p.Revision != 0 && p.ConfirmedAt.Sub(held.latest()) <= MaxLag; lags || !p.LoweredAt.After(held.LoweredAt) {
			p.Revision = max(p.Revision, held.Revision)
		}
		if p.ConfirmedAt.IsZero() { // reading it again makes it no newer
			p.ReadAt = held.ReadAt
		}
		p.Trust, p.Traced = Copied, p.Traced || held.Traced
	}
	p.ConfirmedAt, p.LoweredAt = later(p.ConfirmedAt, held.ConfirmedAt), later(p.LoweredAt, held.LoweredAt)
	return p
}

// heardAfter notes what the server's own word shows of a restore.
func (p Provenance) heardAfter(held Provenance, items Comparison) Provenance {
	if items.Same {
		p.Revision = cmp.Or(p.Revision, held.Revision)
	}
	revisionFell := p.Revision != 0 && p.Revision < held.Revision
	p.LoweredAt = held.LoweredAt
	if items.Lower || items.Removed || revisionFell {
		p.LoweredAt = p.ConfirmedAt
	}
	// Copies from before the fall have higher revisions, until they are too old to be compared so.
	if revisionFell || held.Revision == 0 && held.loweredWithin(2*MaxLag, p) {
		p.Revision = 0
	}
	return p
}
