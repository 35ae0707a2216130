package store

import (
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

// MayReplace returns nil if s, as a copy, may be written over held, and otherwise why
// not. It is [pipeline.Provenance.MayReplace] for whoever keeps a copy somewhere.
func (s *Snapshot) MayReplace(held *Snapshot) error {
	s, held = s.WithoutOverrides(), held.WithoutOverrides()
	return s.record.AsCopy().MayReplace(held.record, s.Compare(held, s.Diff(held)))
}

// Compare says how the items of s differ from held's. Neither may have overrides in force,
// and diff must be s.Diff(held). Most callers want [Snapshot.MayReplace].
func (s *Snapshot) Compare(held *Snapshot, diff []pipeline.Change) (c pipeline.Comparison) {
	if len(diff) == 0 || s.hasServerDataOf(held) {
		return pipeline.Comparison{Same: true}
	}
	for _, change := range diff {
		old, wasHeld := held.Get(change.Kind, change.Key)
		switch {
		case change.Deleted:
			c.Removed = true
		case !wasHeld:
			c.Added = true
		default:
			// Another SDK may have stored an override, whose version says nothing of the server's.
			if is, was := label.Version(change.Item), label.Version(old); max(is, was) < label.FirstRaised {
				c.Higher, c.Lower = c.Higher || is > was, c.Lower || is < was
			}
		}
	}
	// Equal versions may be the same items, written differently. Finding out is slow, and
	// matters only if the copy would lose by its date.
	datedLater := s.record.ConfirmedAt.After(held.record.ConfirmedAt) && s.record.ConfirmedAt.After(held.record.ReadAt)
	if c == (pipeline.Comparison{}) && !datedLater && s.record.Trust == pipeline.Copied {
		c.Same = sameContents(diff, held)
	}
	return c
}

// hasServerDataOf reports whether the two differ only in what a relay has served in place of the server's items.
func (s *Snapshot) hasServerDataOf(held *Snapshot) bool {
	return s.record.Trust == pipeline.Copied && (s.record.Digest != "" || held.record.Digest != "") && s.ServerDigest() == held.ServerDigest()
}

// ServerDigest is the [Snapshot.Digest] of the server's own items, whatever a relay or overrides have put in their place.
func (s *Snapshot) ServerDigest() string {
	s = s.WithoutOverrides()
	if s.record.Digest != "" {
		return s.record.Digest
	}
	return s.Digest()
}

func sameContents(diff []pipeline.Change, held *Snapshot) bool {
	for _, change := range diff {
		if old, _ := held.Get(change.Kind, change.Key); !label.SameContent(old.Object, change.Object) {
			return false
		}
	}
	return true
}
