package ldsdk

import (
	"slices"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe/ldsdk/internal/catalog"
	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A mirror makes the change sets that bring the SDK's copy of the data up to date.
type mirror struct {
	catalog *catalog.Catalog
	sent    *store.Snapshot // nil before the first
}

// catchUp returns nil if the SDK has next already. Only the first set is a full
// one: on those the SDK's flag listeners go by version, and miss one that did not rise.
func (m *mirror) catchUp(next *store.Snapshot) *subsystems.ChangeSet {
	intent, changes := subsystems.IntentTransferChanges, next.Diff(m.sent)
	if m.sent == nil {
		intent = subsystems.IntentTransferFull
	}
	m.sent = next
	if intent == subsystems.IntentTransferChanges && len(changes) == 0 {
		return nil
	}

	// For one item that does not parse, the SDK would drop them all. It reuses this parse.
	set := changeSet(intent, changes, next.Selector())
	if _, err := set.Collections(); err == nil {
		return set
	}
	for i, c := range changes {
		if !c.Deleted && model.Known(c.Kind) {
			_, parses := m.catalog.Parse(c.Item)
			changes[i].Deleted = !parses // the SDK may hold an override that has been lifted
		}
	}
	if intent == subsystems.IntentTransferFull {
		changes = slices.DeleteFunc(changes, func(c pipeline.Change) bool { return c.Deleted })
	}
	return changeSet(intent, changes, next.Selector())
}

func changeSet(intent subsystems.IntentCode, changes []pipeline.Change, selector pipeline.Selector) *subsystems.ChangeSet {
	builder := subsystems.NewChangeSetBuilder().Start(subsystems.ServerIntent{Payload: subsystems.Payload{Code: intent}})
	for _, c := range changes {
		if c.Deleted {
			builder.AddDelete(subsystems.ObjectKind(c.Kind), c.Key, c.Version)
		} else {
			builder.AddPut(subsystems.ObjectKind(c.Kind), c.Key, c.Version, c.Object)
		}
	}
	if selector.State == "" {
		selector.Version = 1 // with no selector at all, the SDK would not count itself initialized
	}
	set, _ := builder.Finish(subsystems.NewSelector(selector.State, selector.Version)) // fails only without Start
	return set
}
