package redisstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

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
	// RemovedAt is when another program, such as a Relay Proxy that started, was last found to have removed these.
	RemovedAt time.Time `json:"removedAt,omitzero"`
}

func (l layout) readIndex(ctx context.Context, r redis.Cmdable) (i index, _ error) {
	text, err := r.Get(ctx, l.index()).Bytes()
	if errors.Is(err, redis.Nil) {
		return i, nil
	}
	_ = json.Unmarshal(text, &i) // a damaged one is written anew
	return i, err
}

func indexOf(data *store.Snapshot) (i index) {
	overrides, relayed := data.Overrides(), data.RelayOverrides()
	for item := range overrides.All() {
		if sdkcheck.Known(item.Kind) {
			i.Laid = append(i.Laid, item.ID())
		}
	}
	if len(i.Laid) > 0 {
		i.Digest = fmt.Sprint(overrides.Digest(), relayed.Digest())
		i.Relayed, i.RelayedAt = relayed.Diff(nil), relayed.Provenance().OverriddenAt
	}
	return i
}
