package redisstore

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// successorWait is long enough for any other replica to take a lease that is free.
const successorWait = 2 * layEvery

// leave gives up the lease. The overrides stay, so that a restart lifts no kill switch.
//
// The last replica of a fleet that a Relay Proxy is replacing does lift them. The Relay Proxy
// can write no item over an override, so it would serve the overrides until its next start.
func (o *overlay) leave(ctx context.Context) {
	if o.release(ctx) {
		time.Sleep(successorWait)
		o.liftUnlessLeased(ctx)
	}
}

// release spares the next holder the wait for the lease to lapse. It reports whether
// another program has removed the overrides while this replica ran.
func (o *overlay) release(ctx context.Context) (shared bool) {
	_ = transact(ctx, o.redis, o.keys, func(tx *redis.Tx, held index) error { // it lapses anyway
		joinedAt := o.joinedAt.Load()
		shared = joinedAt != nil && held.RemovedAt.After(*joinedAt)
		if !strings.HasPrefix(tx.Get(ctx, o.keys.lease()).Val(), o.id) {
			return nil
		}
		return commit(ctx, tx, func(pipe redis.Pipeliner) { pipe.Del(ctx, o.keys.lease()) })
	})
	return shared
}

func (o *overlay) liftUnlessLeased(ctx context.Context) {
	_ = transact(ctx, o.redis, o.keys, func(tx *redis.Tx, held index) error { // the process is ending, and cannot retry
		if leased, err := tx.Exists(ctx, o.keys.lease()).Result(); leased > 0 || err != nil {
			return err
		}
		fields, err := o.keys.readFields(ctx, tx, held.Laid)
		if err != nil {
			return err
		}
		return commit(ctx, tx, func(pipe redis.Pipeliner) {
			for _, f := range fields {
				o.keys.write(ctx, pipe, field{id: f.id, server: f.server})
			}
			pipe.Del(ctx, o.keys.index())
		})
	})
}
