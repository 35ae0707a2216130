package persist

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const (
	// followEvery is how often the reader looks at the marks, and how long a start has before the first look.
	followEvery = time.Second
	// rereadEvery is for the writes of other SDKs, which move no mark.
	rereadEvery = 30 * time.Second
	// settleFor is how long the items of an earlier release's write may come after its date.
	settleFor = 2 * time.Second
)

// A reader offers the store to a pipeline that has nothing better.
type reader struct {
	*Store
	seen     markState
	laid     int // the version of OverridesChanged, when the store was last read
	rereadAt time.Time
	owner    pipeline.Provenance // of the store, when it was last offered
	offered  string              // the digest of its items then
	refusal  error
}

// A markState is what changes when flagpipe writes the store, or it is emptied.
type markState struct {
	turn, date          int
	filled, initialized bool
}

// follow returns true once the pipeline has been Valid, and false if it stops first.
// A copy that is Valid may still lag behind the store, so the store is tried once.
func (r *reader) follow(ctx context.Context, w *writer) (valid bool) {
	next, due, tried := time.After(followEvery), false, false
	for !valid || !tried {
		select {
		case u, more := <-r.updates:
			if !more {
				return valid
			}
			valid = valid || u.Status.State == flagpipe.Valid
			due = due || !tried && u.Status.State != flagpipe.Initializing
		case <-r.wanted:
			due = due || !tried
		case <-r.back:
			due = due || !r.answering
		case <-next:
			due = true
		}
		data, status := r.flags.Current()
		if status.State == flagpipe.Valid && data.Provenance().Trust == pipeline.Firsthand {
			return true
		}
		// The cache goes first, since it may know the environment.
		if cacheIsLoading := status.State == flagpipe.Initializing && status.Source == "" && !status.Ready; !due || cacheIsLoading {
			continue
		}

		empty, err := r.read(ctx)
		r.endFirstRead()
		if err == nil && !valid && !r.cfg.ReadOnly && (empty || w.rewriteDue != "") {
			err = w.refill(ctx, r.owner)
		}
		r.tell(ctx, err, r.refusal)
		due, tried = false, true
		next = r.retry.due
		if next == nil {
			next = time.After(followEvery)
		}
	}
	return true
}

// read offers the store to the pipeline if it may have changed, and reports whether it needs filling.
func (r *reader) read(ctx context.Context) (empty bool, _ error) {
	marks, initialized, err := r.look(ctx, turnID, dateID, filledID, OverridesChanged)
	if err != nil {
		return false, err
	}
	now := markState{marks[turnID].Version, marks[dateID].Version, marks.has(filledID), initialized}
	moved, date := now != r.seen, marks.record().ConfirmedAt
	farBehind := !date.IsZero() && r.flags.Snapshot().Provenance().ConfirmedAt.Sub(date) > pipeline.MaxLag
	dataDue := !farBehind && (moved || !time.Now().Before(r.rereadAt))
	relaid := marks.has(OverridesChanged) && marks[OverridesChanged].Version != r.laid // they count even if the data is behind
	if !initialized && !now.filled || !dataDue && !relaid {
		return !initialized, nil
	}

	stored, err := r.client.getAll(ctx)
	if err != nil {
		return false, err
	}
	r.rereadAt = time.Now().Add(rereadEvery)
	if moved && now.turn == r.seen.turn {
		r.rereadAt = time.Now().Add(settleFor)
	}
	r.seen = now
	if len(stored) > 0 {
		err = r.offer(ctx, stored, moved, relaid)
	}
	if err != nil {
		r.rereadAt = time.Time{}
	} else {
		r.laid = marks[OverridesChanged].Version
	}
	return !initialized || len(stored) == 0, err
}

func (r *reader) offer(ctx context.Context, stored items, marksMoved, relaid bool) error {
	held := r.flags.Snapshot().WithoutOverrides()
	if stored.isMixed() && held.Provenance().Trust >= pipeline.Copied {
		return nil
	}
	relayed, err := r.relayOverrides(ctx, stored)
	if err != nil {
		return err
	}
	set := pipeline.ChangeSet{Intent: pipeline.Full, Changes: itemsToOffer(stored, held), Provenance: stored.record()}
	data := held.Apply(set)
	if !marksMoved && !relaid && data.Digest() == r.offered {
		return nil
	}
	if len(data.Diff(held)) == 0 {
		set.Selector = held.Selector()
	}

	r.owner = stored.owner(held.Provenance())
	record := &set.Provenance
	record.Environment, record.Filter = r.owner.Environment, r.owner.Filter
	if !marksMoved && held.Digest() == r.offered { // another SDK has written, and traces no deletion
		record.Traced = false
	}
	if now := time.Now(); record.ConfirmedAt.IsZero() {
		record.ReadAt = now
	} else if record.ConfirmedAt.After(now) {
		record.ConfirmedAt = now
	}
	if relayed != nil && r.flags.Status().State != flagpipe.Valid { // a live source has the last word on overrides
		set = held.Apply(set).WithRelayOverrides(relayed).FullWithRelayOverrides()
	}
	r.offered, r.refusal = data.Digest(), nil
	switch err := r.flags.Offer(ctx, "store", set); {
	case err == nil:
		r.offeredDate = roundUp(record.ConfirmedAt)
	case errors.Is(err, pipeline.ErrInvalidData), errors.Is(err, pipeline.ErrOtherEnvironment):
		r.refusal = cmp.Or(checkOwner(r.owner, r.flags.Snapshot().Provenance()), err)
	}
	return nil
}

// itemsToOffer returns the stored items, with held's bytes for those that are only written
// differently. It adds the kinds that a store cannot hold.
func itemsToOffer(stored items, held *store.Snapshot) (all []pipeline.Change) {
	for id, item := range stored {
		if item.Deleted {
			continue
		}
		if own, found := held.Get(id.Kind, id.Key); found && label.Version(own) == item.Version && label.SameContent(own.Object, item.Object) {
			item.Item = own
		}
		all = append(all, item)
	}
	for item := range held.All() {
		if !sdkcheck.Known(item.Kind) {
			all = append(all, pipeline.Change{Item: item})
		}
	}
	return all
}
