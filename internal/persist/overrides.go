package persist

import (
	"strings"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A relay stores an override at the version of the item beneath it, so that any other
// program can write the server's next change over it. SDKs' adapters drop the member
// that marks an override, so these marks stand for it.

const overridePrefix = markPrefix + "over-"

// OverridesChanged is a mark whose version rises whenever a relay sets or lifts an override.
var OverridesChanged = markID("overrides")

// OverrideMark names the mark whose version is the one at which an item is an override.
func OverrideMark(id pipeline.ItemID) pipeline.ItemID {
	return pipeline.ItemID{Kind: id.Kind, Key: overridePrefix + id.Key}
}

// IsOverrideMark is for a [DB] that reads beneath the overrides, and so must hide their marks.
func IsOverrideMark(id pipeline.ItemID) bool { return strings.HasPrefix(id.Key, overridePrefix) }

// raiseOverrides gives each override the version at which it travels, so that nobody takes it for the server's data.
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
