package redisstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/persist"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const (
	layEvery = time.Second
	// A replica renews the lease for as long as it runs. If it let go when its overrides were
	// lifted, a replica whose file is a minute behind would lay them again.
	leaseTime = 10 * time.Second
	// cutOff is added to the id in the lease while the holder is not Valid. A Valid replica
	// may then take over, since it hears of the overrides of a relay upstream.
	cutOff = " cut-off"
)

var errOthersDiffer = errors.New("the replica that writes them has other ones")

// An overlay lays a replica's overrides over the data in Redis, while it holds the lease.
type overlay struct {
	redis *redis.Client
	keys  layout
	flags *flagpipe.Composite
	id    string
	// joinedAt is when this replica first read the index, or nil. It cannot date a removal from before then.
	joinedAt atomic.Pointer[time.Time]
}

// follow returns when ctx ends. It reports each change of its fault.
func (o *overlay) follow(ctx context.Context, report func(context.Context, error)) {
	var reported error
	agreedAt, updates := time.Now(), o.flags.Watch(ctx)
	for ctx.Err() == nil {
		err := o.lay(ctx)
		switch differs := errors.Is(err, errOthersDiffer); {
		case !differs:
			agreedAt = time.Now()
		case time.Since(agreedAt) <= leaseTime+layEvery: // the holder may only have died
			err = nil
		}
		if len(o.flags.Status().Overrides.Items) == 0 && !errors.Is(err, errOthersDiffer) {
			err = nil // the writer of the data reports that Redis is away
		}
		if (err == nil) != (reported == nil) && ctx.Err() == nil {
			reported = err
			report(ctx, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(layEvery):
		case _, open := <-updates:
			if !open {
				updates = nil
			}
		}
	}
}

// lay makes Redis hold this replica's overrides, unless another replica has the lease.
func (o *overlay) lay(ctx context.Context) error {
	data, status := o.flags.Current()
	if !status.Ready || status.Overrides.Missing {
		return nil
	}
	own, claim := indexOf(data), o.id
	if status.State != flagpipe.Valid {
		claim += cutOff
	}
	return transact(ctx, o.redis, o.keys, func(tx *redis.Tx, held index) error {
		wanted := own
		holder, err := tx.Get(ctx, o.keys.lease()).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		defer o.joinedAt.CompareAndSwap(nil, new(time.Now()))
		same := held.Digest == wanted.Digest
		switch {
		case strings.HasPrefix(holder, o.id), holder == "" && len(held.Laid)+len(wanted.Laid) > 0:
		case !same && claim == o.id && strings.HasSuffix(holder, cutOff):
		case same:
			return nil
		default:
			return errOthersDiffer
		}
		fields, err := o.keys.readFields(ctx, tx, slices.Concat(held.Laid, wanted.Laid))
		if err != nil {
			return err
		}
		changed := changesFor(data, fields)
		if left := tx.PTTL(ctx, o.keys.lease()).Val(); holder == claim && left > leaseTime*2/3 && len(changed) == 0 && same {
			return nil
		}
		removed := same && o.joinedAt.Load() != nil && slices.ContainsFunc(changed, func(f field) bool { return fields[f.id].isServers() })
		if removed {
			wanted.RemovedAt = time.Now()
		}
		return commit(ctx, tx, func(pipe redis.Pipeliner) {
			pipe.Set(ctx, o.keys.lease(), claim, leaseTime)
			if !same || removed {
				text, _ := json.Marshal(wanted) // the objects are valid JSON
				pipe.Set(ctx, o.keys.index(), text, 0)
			}
			for _, f := range changed {
				o.keys.write(ctx, pipe, f)
			}
		})
	})
}

// changesFor returns those of the fields that must be written, to have the overrides in data and no others.
func changesFor(data *store.Snapshot, fields map[pipeline.ItemID]field) (changed []field) {
	for id, f := range fields {
		wanted := field{id, f.server, storedText(data.Overrides(), id)}
		if f.serverItem().Version >= label.FirstRaised { // an SDK has stored the override, without what it hides
			wanted.server = storedText(data.WithoutOverrides(), id)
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

// relayed returns the overrides in Redis that came from a relay upstream.
func (o *overlay) relayed(ctx context.Context) (*store.Snapshot, error) {
	i, err := o.keys.readIndex(ctx, o.redis)
	return new(store.Snapshot).Apply(pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: i.Relayed, Provenance: pipeline.Provenance{OverriddenAt: i.RelayedAt},
	}), err
}
