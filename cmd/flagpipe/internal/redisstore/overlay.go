package redisstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/internal/persist"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const layEvery = time.Second

var (
	errOthersDiffer = errors.New("the replica that writes them has other ones")
	errNotLifted    = errors.New("others stay there until this replica has read an overrides file with no mistake")
)

// isDisagreement tells the two errors above from a fault of Redis.
func isDisagreement(err error) bool {
	return errors.Is(err, errOthersDiffer) || errors.Is(err, errNotLifted)
}

// An overlay lays a replica's overrides over the data in Redis, while it holds the lease.
type overlay struct {
	redis *redis.Client
	keys  layout
	flags *flagpipe.Composite
	log   *slog.Logger
	limit loglimit.Limiter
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
		if len(o.flags.Status().Overrides.Items) == 0 && !isDisagreement(err) {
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
	own, claim := o.layingFor(data), o.id
	if status.State != flagpipe.Valid {
		claim += cutOff
	}
	return transact(ctx, o.redis, o.keys, func(tx *redis.Tx, held index) error {
		// A replica that has not read its whole file cannot tell that the operator has lifted one.
		inDoubt := slices.DeleteFunc(own.lifts(held), held.isRelayed)
		if status.Overrides.Loaded && !status.Overrides.Incomplete || len(inDoubt) == 0 {
			return o.bringTo(ctx, tx, claim, held, own, data)
		}
		if len(own.Laid)+len(held.Relayed) == 0 { // it has nothing to write, so it leaves the lease to others
			return errNotLifted
		}
		kept, err := o.keys.readFields(ctx, tx, inDoubt)
		if err == nil {
			err = o.bringTo(ctx, tx, o.id+cutOff, held, own.with(kept), data)
		}
		return cmp.Or(err, errNotLifted)
	})
}

// bringTo takes Redis from the overrides held to those wanted, if claim may have the lease.
func (o *overlay) bringTo(ctx context.Context, tx *redis.Tx, claim string, held index, wanted *laying, data *store.Snapshot) error {
	holder, err := tx.Get(ctx, o.keys.lease()).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	same := held.Digest == wanted.Digest
	isOurs, isFree := strings.HasPrefix(holder, o.id), holder == "" && len(held.Laid)+len(wanted.Laid) > 0
	takesOver := !same && claim == o.id && strings.HasSuffix(holder, cutOff)
	if !isOurs && !isFree && !takesOver {
		if same {
			return nil
		}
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
	if err := o.write(ctx, tx, claim, held, wanted, changed); err != nil {
		return err
	}
	if same && len(changed) > 0 {
		o.limit.Log(o.log, slog.LevelWarn, "overrides laid again: another program writes this prefix in Redis", slog.Int("items", len(changed)))
	}
	if lifts := wanted.lifts(held); !same && len(lifts) > 0 {
		o.limit.Log(o.log, slog.LevelInfo, "overrides lifted in Redis", slog.Int("items", len(lifts)))
	}
	return nil
}

func (o *overlay) layingFor(data *store.Snapshot) *laying {
	l := o.last.Load()
	if l == nil || l.overrides != data.Overrides() || l.relayed != data.RelayOverrides() {
		l = layingOf(data)
		o.last.Store(l)
	}
	return l
}

// write also renews the lease.
func (o *overlay) write(ctx context.Context, tx *redis.Tx, claim string, held index, wanted *laying, changed []field) error {
	date := persist.OverridesChanged
	marks, err := o.keys.readFields(ctx, tx, []pipeline.ItemID{date})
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
			o.keys.write(ctx, pipe, field{id: date, server: tombstone(date, persist.NextOverridesDate(marks[date].serverItem().Version))})
		}
	})
}

// relayed returns the overrides in Redis that came from a relay upstream.
func (o *overlay) relayed(ctx context.Context) (*store.Snapshot, error) {
	i, err := o.keys.readIndex(ctx, o.redis)
	return new(store.Snapshot).Apply(pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: i.Relayed, Provenance: pipeline.Provenance{OverriddenAt: i.RelayedAt},
	}), err
}
