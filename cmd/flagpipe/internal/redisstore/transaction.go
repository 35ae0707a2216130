package redisstore

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// transact runs do again whenever another writer has come between its reads and its writes.
func transact(ctx context.Context, client *redis.Client, keys layout, do func(*redis.Tx, index) error) error {
	for {
		err := client.Watch(ctx, func(tx *redis.Tx) error {
			index, err := keys.readIndex(ctx, tx)
			if err != nil {
				return err
			}
			return do(tx, index)
		}, keys.watched()...)
		if !errors.Is(err, redis.TxFailedErr) {
			return err
		}
	}
}

// commit gives the cause if Redis refuses a command, where EXEC says only that it was aborted.
func commit(ctx context.Context, tx *redis.Tx, queue func(redis.Pipeliner)) error {
	pipe := tx.TxPipeline()
	queue(pipe)
	commands, err := pipe.Exec(ctx)
	for _, command := range commands {
		if cause := command.Err(); redis.IsExecAbortError(err) && cause != nil && !redis.IsExecAbortError(cause) {
			return cause
		}
	}
	return err
}
