package persist

import (
	"context"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A relay stores an override at the version of the item beneath it, so that any other
// program can write the server's next change over it. SDKs' adapters drop the member
// that marks an override, so these marks stand for it.

const overridePrefix = markPrefix + "over-"

// OverridesChanged is the mark that dates a relay's overrides.
var OverridesChanged = markID("overrides")

// NextOverridesDate returns the version of [OverridesChanged] after a change. It always rises.
func NextOverridesDate(last int) int { return max(secondsOf(time.Now()), last+1) }

// OverrideMark names the mark whose version is the one at which an item is an override.
func OverrideMark(id pipeline.ItemID) pipeline.ItemID {
	return pipeline.ItemID{Kind: id.Kind, Key: overridePrefix + id.Key}
}

// IsOverrideMark is for a [DB] that reads beneath the overrides, and so must hide their marks.
func IsOverrideMark(id pipeline.ItemID) bool { return strings.HasPrefix(id.Key, overridePrefix) }

// raiseOverrides raises each override's version, so that no comparison of versions counts it.
func (m items) raiseOverrides() items {
	for id, mark := range m {
		if key, found := strings.CutPrefix(id.Key, overridePrefix); found {
			if item := m.get(pipeline.ItemID{Kind: id.Kind, Key: key}); !item.Deleted && item.Version == mark.Version {
				m[item.ID()] = pipeline.Change{Item: label.WithVersion(item.Item, label.FirstRaised)}
			}
		}
	}
	return m
}

// hides reports whether a relay has laid an override over this version of an item, or a later one.
func (m items) hides(item pipeline.Change) bool {
	return m.get(item.ID()).Version >= label.FirstRaised && m.get(OverrideMark(item.ID())).Version >= max(versionOf(item), 0)
}

// overrideMarks lists the marks of those items that this process knows to be overridden.
func (w *writer) overrideMarks(ids []pipeline.ItemID) (marks []pipeline.ItemID) {
	for _, id := range ids {
		if _, inForce := w.overrides.Get(id.Kind, id.Key); inForce {
			marks = append(marks, OverrideMark(id))
		}
	}
	return marks
}

// relayOverrides returns the overrides that go with the stored items, or nil if no relay has
// written any. It replaces each override among those items with the server's item beneath it.
func (r *reader) relayOverrides(ctx context.Context, stored items) (*store.Snapshot, error) {
	if r.cfg.RelayOverrides != nil {
		return call(ctx, r.client, itemTimeout, r.cfg.RelayOverrides)
	}
	if r.cfg.GetText == nil || !stored.has(OverridesChanged) {
		return nil, nil
	}
	set := pipeline.ChangeSet{Intent: pipeline.Full, Provenance: pipeline.Provenance{OverriddenAt: stored.time(OverridesChanged)}}
	for id, item := range stored {
		if item.Deleted || item.Version < label.FirstRaised {
			continue
		}
		text, err := call(ctx, r.client, itemTimeout, func(context.Context) ([]byte, error) { return r.cfg.GetText(id) })
		if err != nil {
			return nil, err
		}
		server, override := label.Unmark(pipeline.Put(id.Kind, id.Key, item.Version, text))
		if override.Object != nil { // or else an SDK has stored it, without what it hides
			stored[id], _, _ = AsStored(server.Item) // what is absent or deleted is Missing
			set.Changes = append(set.Changes, pipeline.Change{Item: override})
		}
	}
	return new(store.Snapshot).Apply(set), nil
}
