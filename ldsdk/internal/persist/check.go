package persist

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A write can be undone with no error: by a slower process's rewrite, a restart from
// a backup, or a store adapter that hides a refusal. And a flag can come and go
// while the only process that outlives it is away. So the writer reads back.
const (
	// recheckFor is longer than a Valid process can be behind.
	recheckFor = 10 * time.Minute
	// maxRechecked limits a check's reads. Past it they are a random sample.
	maxRechecked = 100
	// surveyGap limits how often a process reads the whole store.
	surveyGap = 10 * time.Minute
	// strayMargin allows for this process's source being behind another's.
	strayMargin = 30 * time.Second
)

// checks is what the writer has yet to read back.
type checks struct {
	recent     map[pipeline.ItemID]recentWrite
	strays     map[pipeline.ItemID]stray
	buried     map[pipeline.ItemID]int // the tombstones of strays
	surveyDue  bool
	surveyedAt time.Time
	lost       int // in this check
}

type recentWrite struct {
	at      time.Time
	version int
}

// A stray is an item that the store has and this process does not. It may only be new.
type stray struct {
	seenAt  time.Time
	version int
}

func newChecks() checks {
	return checks{recent: map[pipeline.ItemID]recentWrite{}, strays: map[pipeline.ItemID]stray{}, buried: map[pipeline.ItemID]int{}}
}

// check writes again whatever the store has lost.
func (w *writer) check(ctx context.Context) (err error) {
	if !w.queue.isValid() {
		return nil
	}
	w.lost = 0
	if w.surveyDue && time.Since(w.surveyedAt) >= surveyGap {
		err = w.survey(ctx)
	} else {
		err = w.recheck(ctx)
	}
	if w.lost > 0 {
		w.limit.Log(w.log, slog.LevelWarn, "persistent store had lost changes; writing them again", slog.Int("items", w.lost))
	}
	if err != nil {
		return err
	}
	maps.DeleteFunc(w.recent, func(_ pipeline.ItemID, write recentWrite) bool { return time.Since(write.at) >= recheckFor })
	return w.catchUp(ctx)
}

// recheck reads the strays and the recent writes back. New changes and Close go first.
func (w *writer) recheck(ctx context.Context) error {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(w.strays)), maps.Keys(w.recent))
	for _, id := range ids[:min(len(ids), maxRechecked)] {
		select {
		case <-w.closing:
			return nil
		default:
		}
		stored, err := w.get(ctx, id)
		if err != nil {
			return err
		}
		w.take()
		w.compare(id, stored)
		if err := w.catchUp(ctx); err != nil {
			return err
		}
	}
	w.surveyDue = w.surveyDue || w.lost > 0 && len(ids) > maxRechecked
	return nil
}

// survey compares the whole store with the data.
func (w *writer) survey(ctx context.Context) error {
	w.surveyedAt = time.Now()
	stored := map[pipeline.ItemID]model.Parsed{}
	for item := range w.data.All() {
		stored[item.ID()] = model.NotFound()
	}
	for _, kind := range []pipeline.Kind{pipeline.KindFlag, pipeline.KindSegment} {
		if err := ctx.Err(); err != nil {
			return err
		}
		items, err := w.db.GetAll(model.SDKKind(kind))
		if err != nil {
			return err
		}
		for _, item := range items {
			stored[pipeline.ItemID{Kind: kind, Key: item.Key}] = item.Item
		}
	}
	w.surveyDue = false
	w.take()
	for id, item := range stored {
		w.compare(id, item)
	}
	return nil
}

func (w *writer) repair(c pipeline.Change) {
	w.pending[c.ID()] = upsert{Change: c}
	w.lost++
}

// compare queues the repair of an item, if it needs one.
func (w *writer) compare(id pipeline.ItemID, stored model.Parsed) {
	seen := w.strays[id]
	delete(w.strays, id)
	item, held := w.data.Get(id.Kind, id.Key)
	switch _, queued := w.pending[id]; {
	case queued, !model.Known(id.Kind):
	case held:
		if parsed, err := model.Parse(item); err == nil && parsed.Version > stored.Version {
			w.repair(pipeline.Change{Item: item})
		}
	case stored.Item == nil:
	case stored.Version < w.recent[id].version:
		w.repair(pipeline.Delete(id.Kind, id.Key, w.recent[id].version))
	case seen.seenAt.IsZero() || seen.version != stored.Version:
		w.strays[id] = stray{seenAt: time.Now(), version: stored.Version}
	case w.knownAbsentAfter(id, seen.seenAt.Add(strayMargin)):
		w.buried[id] = stored.Version + 1
		w.repair(pipeline.Delete(id.Kind, id.Key, stored.Version+1))
	default:
		w.strays[id] = seen
	}
}

// knownAbsentAfter reports whether a source has vouched, after a time, for data without the item.
func (w *writer) knownAbsentAfter(id pipeline.ItemID, t time.Time) bool {
	confirmed := w.pipeline.Status().ConfirmedAt.After(t) // read first, so the snapshot is no older
	_, held := w.pipeline.Snapshot().WithoutOverrides().Get(id.Kind, id.Key)
	return confirmed && !held
}
