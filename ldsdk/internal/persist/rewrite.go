package persist

import (
	"context"
	"log/slog"
	"slices"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

// The SDK's wrapper says for good that a store is initialized. So each rewrite
// leaves a tombstone of this key among the flags, and the writer looks for that.
// Another SDK's rewrite removes it too, so a few witnesses, items that have not
// changed since, tell the two cases apart.
const (
	markerKey    = "$flagpipe-empty"
	maxWitnesses = 5
)

func (w *writer) rewriteIfDue(ctx context.Context) error {
	if w.rewriteDue == "" || !w.queue.isValid() {
		return nil
	}
	w.take()
	items := w.parseAll()
	if err := w.keepUnparsable(ctx, items); err != nil {
		return err
	}
	return w.rewrite(ctx, items, w.rewriteDue)
}

func (w *writer) refillIfEmptied(ctx context.Context) error {
	if !w.due.look || !w.queue.isValid() {
		return nil
	}
	emptied, err := w.emptied(ctx)
	if emptied {
		w.take()
		items := w.parseAll()
		if emptied, err = w.emptied(ctx); emptied { // another process may have refilled it meanwhile
			return w.rewrite(ctx, items, "it was emptied")
		}
	}
	w.due.look = err != nil
	return err
}

func (w *writer) emptied(ctx context.Context) (bool, error) {
	if found, err := w.has(ctx, pipeline.ItemID{Kind: pipeline.KindFlag, Key: markerKey}); found || err != nil {
		return false, err
	}
	present := 0
	for _, id := range w.witnesses {
		found, err := w.has(ctx, id)
		if err != nil {
			return false, err
		}
		if found {
			present++
		}
	}
	// A process that is ahead of this one may have written or removed any one of them.
	return 2*present <= len(w.witnesses), nil
}

// has counts a tombstone too.
func (w *writer) has(ctx context.Context, id pipeline.ItemID) (bool, error) {
	item, err := w.get(ctx, id)
	return item.Item != nil || item.Version > 0, err
}

func (w *writer) dropWitnesses(changed upserts) {
	w.witnesses = slices.DeleteFunc(w.witnesses, func(id pipeline.ItemID) bool {
		_, found := changed[id]
		return found
	})
}

func (w *writer) parseAll() map[pipeline.ItemID]model.Parsed {
	items := make(map[pipeline.ItemID]model.Parsed, w.data.Len())
	for item := range w.data.All() {
		if !model.Known(item.Kind) {
			continue
		}
		if parsed, err := model.Parse(item); err == nil {
			items[item.ID()] = parsed
		}
	}
	return items
}

// keepUnparsable adds the store's version of each item that the pipeline holds and
// items lacks, so that a process which starts while a flag is broken does not take
// the last good version from those who read the store.
func (w *writer) keepUnparsable(ctx context.Context, items map[pipeline.ItemID]model.Parsed) error {
	for item := range w.pipeline.Snapshot().WithoutOverrides().All() {
		if _, parsed := items[item.ID()]; parsed || !model.Known(item.Kind) {
			continue
		}
		stored, err := w.get(ctx, item.ID())
		if stored.Item != nil {
			items[item.ID()] = stored
		} else if err != nil && (w.Down() || ctx.Err() != nil) { // any other error is about this item alone
			return err
		}
	}
	return nil
}

// rewrite replaces all that the store holds with items, which are w.data. Changes
// that come meanwhile are in the queue, and are upserted next.
func (w *writer) rewrite(ctx context.Context, items map[pipeline.ItemID]model.Parsed, why string) error {
	// Both kinds are always named, since a store clears only those that are.
	segments := ldstoretypes.Collection{Kind: model.SDKKind(pipeline.KindSegment)}
	flags := ldstoretypes.Collection{Kind: model.SDKKind(pipeline.KindFlag)}
	var witnesses []pipeline.ItemID
	for _, id := range inWritingOrder(items) {
		keyed := ldstoretypes.KeyedItemDescriptor{Key: id.Key, Item: items[id]}
		if id.Kind == pipeline.KindSegment {
			segments.Items = append(segments.Items, keyed)
			continue
		}
		flags.Items = append(flags.Items, keyed)
		if keyed.Item.Item != nil && len(witnesses) < maxWitnesses {
			witnesses = append(witnesses, id)
		}
	}
	flags.Items = append(flags.Items, ldstoretypes.KeyedItemDescriptor{Key: markerKey, Item: model.Parsed{Version: 1}})

	if ctx.Err() != nil || !w.queue.isValid() {
		return ctx.Err()
	}
	w.rewriteDue = why // a rewrite that fails may be half done
	if err := w.db.Init([]ldstoretypes.Collection{segments, flags}); err != nil {
		return err
	}
	w.limit.Log(w.log, slog.LevelInfo, "persistent store rewritten", slog.String("reason", why), slog.Int("items", len(items)))
	w.rewriteDue, w.due, w.pending, w.done, w.witnesses = "", requests{}, upserts{}, upserts{}, witnesses
	w.surveyDue = false
	clear(w.buried)
	return nil
}
