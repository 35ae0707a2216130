package redisstore

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/persist"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A laying is a replica's overrides, ready to be written. It never changes.
type laying struct {
	index
	texts              map[pipeline.ItemID][]byte
	overrides, relayed *store.Snapshot // that it was made from
}

func layingOf(data *store.Snapshot) *laying {
	l := &laying{texts: map[pipeline.ItemID][]byte{}, overrides: data.Overrides(), relayed: data.RelayOverrides()}
	for item := range l.overrides.All() {
		if sdkcheck.Known(item.Kind) {
			l.Laid, l.texts[item.ID()] = append(l.Laid, item.ID()), storedText(l.overrides, item.ID())
		}
	}
	if len(l.Laid) > 0 {
		l.Digest = fmt.Sprint(l.overrides.Digest(), l.relayed.Digest())
		l.Relayed, l.RelayedAt = l.relayed.Diff(nil), l.relayed.Provenance().OverriddenAt
	}
	return l
}

// lifts returns the overrides in held that l does not have.
func (l *laying) lifts(held index) []pipeline.ItemID {
	return slices.DeleteFunc(slices.Clone(held.Laid), func(id pipeline.ItemID) bool { return l.texts[id] != nil })
}

// with returns l and the overrides in these fields.
func (l *laying) with(kept map[pipeline.ItemID]field) *laying {
	both := &laying{index: l.index, texts: maps.Clone(l.texts)}
	both.Laid, both.Digest = slices.AppendSeq(slices.Clone(l.Laid), maps.Keys(kept)), l.Digest+" and more"
	for id, f := range kept {
		both.texts[id] = f.override
	}
	return both
}

// changesTo returns those of the fields that must be written, to have these overrides and no others.
func (l *laying) changesTo(fields map[pipeline.ItemID]field, server *store.Snapshot) (changed []field) {
	for id, f := range fields {
		wanted := field{id, f.server, l.texts[id]}
		if f.serverItem().Version >= label.FirstRaised { // an SDK has stored the override, without what it hides
			wanted.server = storedText(server, id)
		}
		if !bytes.Equal(wanted.override, f.override) || !bytes.Equal(wanted.server, f.server) {
			changed = append(changed, wanted)
		}
	}
	return changed
}

// storedText returns nil for an item that is absent, or that SDKs cannot parse.
func storedText(data *store.Snapshot, id pipeline.ItemID) []byte {
	item, _ := data.Get(id.Kind, id.Key)
	stored, _, _ := persist.AsStored(item)
	return stored.Object
}
