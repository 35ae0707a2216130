package redisstore

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// checkLimit keeps a Redis that is away from holding up the start.
const checkLimit = 2 * time.Second

// RefuseBigSegments fails if a Relay Proxy has synced big segments under one of the prefixes.
// SDKs would go on reading their members, which nobody would update.
func (c *Client) RefuseBigSegments(ctx context.Context, prefixes []string) error {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	for _, prefix := range prefixes {
		if key := layout(prefix).bigSegmentsSynced(); c.redis.Exists(ctx, key).Val() > 0 {
			return fmt.Errorf("a Relay Proxy has been syncing big segments into Redis under the prefix %q, and flagpipe does not. "+
				"Keep the Relay Proxy for that environment. Or, once no flag needs a big segment, delete the key %q", prefix, key)
		}
	}
	return nil
}

// bigSegments has the keys of the big segments that are in the data.
type bigSegments struct {
	mu    sync.Mutex
	found map[string]bool
}

func (b *bigSegments) keys() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.found))
}

func (b *bigSegments) follow(ctx context.Context, flags *flagpipe.Composite, log *slog.Logger) {
	var seen *store.Snapshot
	for u := range flags.Watch(ctx) {
		for _, c := range u.Snapshot.Diff(seen) {
			if c.Kind == pipeline.KindSegment && b.set(c.Key, isBig(c)) {
				log.Warn("big segment: flagpipe does not write its members to Redis, so SDKs find none", "segment", redact.Cut(c.Key, 256))
			}
		}
		seen = u.Snapshot
	}
}

func isBig(c pipeline.Change) bool {
	var segment struct {
		Unbounded bool `json:"unbounded"`
	}
	return json.Unmarshal(c.Object, &segment) == nil && segment.Unbounded
}

// set reports whether the segment has just become big.
func (b *bigSegments) set(key string, big bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.found == nil {
		b.found = map[string]bool{}
	}
	if !big {
		delete(b.found, key)
		return false
	}
	was := b.found[key]
	b.found[key] = true
	return !was
}
