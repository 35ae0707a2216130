package redisstore

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flagpipe/flagpipe/pipeline"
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

func (i index) isRelayed(id pipeline.ItemID) bool {
	return slices.ContainsFunc(i.Relayed, func(c pipeline.Change) bool { return c.ID() == id })
}
