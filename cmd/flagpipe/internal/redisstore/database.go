package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/flagpipe/flagpipe/internal/persist"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A database is the server's data in Redis, as a [persist.AtomicDB]. It reads and writes beneath any overrides.
type database struct {
	redis     *redis.Client
	keys      layout
	overrides *overlay
}

func (d database) Get(ctx context.Context, id pipeline.ItemID) (pipeline.Change, error) {
	if persist.IsOverrideMark(id) {
		return persist.Missing(id), nil
	}
	fields, err := d.keys.readFields(ctx, d.redis, []pipeline.ItemID{id})
	return fields[id].serverItem(), err
}

func (d database) GetAll(ctx context.Context, kind pipeline.Kind) (all []pipeline.Change, _ error) {
	texts, err := d.redis.HGetAll(ctx, d.keys.hash(kind)).Result()
	for key, text := range texts {
		if f := fieldOf(pipeline.ItemID{Kind: kind, Key: key}, text); f.server != nil && !persist.IsOverrideMark(f.id) {
			all = append(all, f.serverItem())
		}
	}
	return all, err
}

func (d database) IsInitialized(ctx context.Context) (bool, error) {
	found, err := d.redis.Exists(ctx, d.keys.initialized()).Result()
	return found > 0, err
}

func (d database) Upsert(ctx context.Context, item pipeline.Change) (bool, error) {
	return d.putIf(ctx, item.ID(), func(version int) bool { return version < item.Version }, []pipeline.Change{item})
}

func (d database) PutAll(ctx context.Context, guard pipeline.Change, items []pipeline.Change) (bool, error) {
	return d.putIf(ctx, guard.ID(), func(version int) bool { return version == guard.Version }, items)
}

// putIf writes the items if the stored version of guard allows it.
func (d database) putIf(ctx context.Context, guard pipeline.ItemID, allows func(version int) bool, items []pipeline.Change) (allowed bool, _ error) {
	err := transact(ctx, d.redis, d.keys, func(tx *redis.Tx, index index) error {
		fields, err := d.keys.readFields(ctx, tx, append(index.Laid, guard))
		allowed = err == nil && allows(fields[guard].serverItem().Version)
		if !allowed {
			return err
		}
		return commit(ctx, tx, func(pipe redis.Pipeliner) {
			for _, item := range items {
				d.keys.write(ctx, pipe, field{item.ID(), textOf(item), fields[item.ID()].override})
			}
		})
	})
	return allowed && err == nil, err
}

func (d database) ReplaceAll(ctx context.Context, all []pipeline.Change) error {
	// A store that was emptied must not come back without its kill switches.
	if err := d.overrides.lay(ctx); err != nil && !isDisagreement(err) {
		return err
	}
	return transact(ctx, d.redis, d.keys, func(tx *redis.Tx, index index) error {
		kept, err := d.keys.readFields(ctx, tx, append(index.Laid, persist.OverridesChanged))
		if err != nil {
			return err
		}
		return commit(ctx, tx, func(pipe redis.Pipeliner) {
			pipe.Del(ctx, d.keys.hash(pipeline.KindFlag), d.keys.hash(pipeline.KindSegment))
			for _, f := range kept {
				if f.id != persist.OverridesChanged {
					f.server = nil
				}
				d.keys.write(ctx, pipe, f)
			}
			for _, item := range all {
				d.keys.write(ctx, pipe, field{item.ID(), textOf(item), kept[item.ID()].override})
			}
			pipe.Set(ctx, d.keys.initialized(), "", 0)
		})
	})
}
