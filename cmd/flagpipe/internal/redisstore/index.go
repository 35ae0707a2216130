package redisstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flagpipe/flagpipe/internal/persist"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// An index says which overrides Redis holds.
type index struct {
	Laid   []pipeline.ItemID `json:"laid"`
	Digest string            `json:"digest"`
	// Relayed are those that came from a relay upstream, which a replica has no file for.
	Relayed   []pipeline.Change `json:"relayed,omitempty"`
	RelayedAt time.Time         `json:"relayedAt,omitzero"`
}

func (l layout) readIndex(ctx context.Context, r redis.Cmdable) (i index, _ error) {
	text, err := r.Get(ctx, l.index()).Bytes()
	if errors.Is(err, redis.Nil) {
		return i, nil
	}
	_ = json.Unmarshal(text, &i) // a damaged one is written anew
	return i, err
}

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

// storedText returns nil for an item that is absent, or that SDKs cannot parse.
func storedText(data *store.Snapshot, id pipeline.ItemID) []byte {
	item, _ := data.Get(id.Kind, id.Key)
	stored, _, _ := persist.AsStored(item)
	return stored.Object
}
