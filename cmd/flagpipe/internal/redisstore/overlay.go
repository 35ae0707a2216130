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

const layEvery = time.Second

var errOthersDiffer = errors.New("the replica that writes them has other ones")

// An overlay lays a replica's overrides over the data in Redis, while it holds the lease.
type overlay struct {
	redis *redis.Client
	keys  layout
	flags *flagpipe.Composite
	id    string
	last  atomic.Pointer[laying] // saves encoding the overrides again every second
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
	wanted, claim := o.layingFor(data), o.id
	if status.State != flagpipe.Valid {
		claim += cutOff
	}
	return transact(ctx, o.redis, o.keys, func(tx *redis.Tx, held index) error {
		holder, err := tx.Get(ctx, o.keys.lease()).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		same := held.Digest == wanted.Digest
		switch {
		case status.Overrides.Incomplete && len(wanted.lifts(held)) > 0: // one of them may be the entry that is refused
			return errOthersDiffer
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
		changed := wanted.changesTo(fields, data.WithoutOverrides())
		if left := tx.PTTL(ctx, o.keys.lease()).Val(); holder == claim && left > leaseTime*2/3 && len(changed) == 0 && same {
			return nil
		}
		return o.write(ctx, tx, claim, held, wanted, changed)
	})
}

func (o *overlay) layingFor(data *store.Snapshot) *laying {
	l := o.last.Load()
	if l == nil || l.overrides != data.Overrides() || l.relayed != data.RelayOverrides() {
		l = layingOf(data)
		o.last.Store(l)
	}
	return l
}

// write renews the lease, and takes Redis from the overrides held to those wanted.
func (o *overlay) write(ctx context.Context, tx *redis.Tx, claim string, held index, wanted *laying, changed []field) error {
	counter := persist.OverridesChanged
	marks, err := o.keys.readFields(ctx, tx, []pipeline.ItemID{counter})
	if err != nil {
		return err
	}
	return commit(ctx, tx, func(pipe redis.Pipeliner) {
		pipe.Set(ctx, o.keys.lease(), claim, leaseTime)
		if held.Digest != wanted.Digest {
			text, _ := json.Marshal(wanted.index) // the objects are valid JSON
			pipe.Set(ctx, o.keys.index(), text, 0)
		}
		for _, id := range wanted.lifts(held) {
			o.keys.write(ctx, pipe, field{id: persist.OverrideMark(id)})
		}
		for _, f := range changed {
			o.keys.write(ctx, pipe, f)
		}
		if len(changed) > 0 {
			o.keys.write(ctx, pipe, field{id: counter, server: tombstone(counter, marks[counter].serverItem().Version+1)})
		}
	})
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

// relayed returns the overrides in Redis that came from a relay upstream.
func (o *overlay) relayed(ctx context.Context) (*store.Snapshot, error) {
	i, err := o.keys.readIndex(ctx, o.redis)
	return new(store.Snapshot).Apply(pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: i.Relayed, Provenance: pipeline.Provenance{OverriddenAt: i.RelayedAt},
	}), err
}
