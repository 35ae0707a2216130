package intake

import (
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

var noOverrides = new(store.Snapshot).RelayOverrides()

// takeApart returns the server's part of an offer, and the relay's overrides once the
// offer is applied to those before. A change that brings no override lifts that item's.
func takeApart(o Offer, before *store.Snapshot) (pipeline.ChangeSet, *store.Snapshot) {
	set, at := o.Set, o.Set.Provenance.OverriddenAt
	set.Provenance.OverriddenAt = time.Time{}
	overrides := pipeline.ChangeSet{Intent: set.Intent, Provenance: pipeline.Provenance{OverriddenAt: at}}
	if at.IsZero() {
		return set, noOverrides
	}
	set.Changes = slices.Clone(set.Changes)
	for i, c := range set.Changes {
		var override pipeline.Item
		set.Changes[i], override = label.Unmark(c)
		if override.Object != nil {
			overrides.Changes = append(overrides.Changes, pipeline.Change{Item: override})
		} else if set.Intent == pipeline.Partial {
			overrides.Changes = append(overrides.Changes, pipeline.Delete(c.Kind, c.Key, 0))
		}
	}
	return set, before.ApplyFrom(overrides, o.Origin)
}

// relayedAfter chooses between the relay's overrides that are held and those offered. They
// do not depend on whose data is the newer, so that a kill switch reaches a client that is
// ahead of its relay. A live source has the last word, and a mere copy's must be the later.
func relayedAfter(held, offered *store.Snapshot, live, taken bool) *store.Snapshot {
	at := offered.Provenance().OverriddenAt
	if live && (taken || !at.IsZero()) || at.After(held.Provenance().OverriddenAt) {
		return offered
	}
	return held
}

// withRelayed attaches overrides to data. With any, it keeps no selector: a relay's selector
// names its overrides too, which whoever is given the data does not get.
func withRelayed(data, overrides, senders *store.Snapshot) *store.Snapshot {
	if overrides.Len() > 0 || senders.Len() > 0 {
		data = data.Apply(pipeline.ChangeSet{Intent: pipeline.Partial, Provenance: data.Provenance()})
	}
	return data.WithRelayOverrides(overrides)
}
