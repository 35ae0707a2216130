package redisstore

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// A replica renews the lease for as long as it runs. If it let go when its overrides were
	// lifted, a replica whose file is a minute behind would lay them again.
	leaseTime = 10 * time.Second
	// cutOff is added to the id in the lease while the holder is not Valid, or has not read its whole
	// file. A replica with neither fault may then take over, since it knows more of the overrides.
	cutOff = " cut-off"
)

// release spares the next holder the wait for the lease to lapse. The overrides stay, so
// that a restart lifts no kill switch.
func (o *overlay) release(ctx context.Context) {
	_ = transact(ctx, o.redis, o.keys, func(tx *redis.Tx, _ index) error { // it lapses anyway
		if !strings.HasPrefix(tx.Get(ctx, o.keys.lease()).Val(), o.id) {
			return nil
		}
		return commit(ctx, tx, func(pipe redis.Pipeliner) { pipe.Del(ctx, o.keys.lease()) })
	})
}
