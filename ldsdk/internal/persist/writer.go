package persist

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const (
	lookEvery = time.Minute
	// A store may answer its health check and still refuse writes, so failures in
	// a row are spaced out. An outage is one failure, however long it lasts.
	minRetryDelay = 250 * time.Millisecond
	maxRetryDelay = 30 * time.Second
)

// A writer is the one goroutine that writes the store.
type writer struct {
	*Store
	limit loglimit.Limiter

	data       *store.Snapshot // what the store should hold, or nil before any is valid
	pending    upserts
	due        requests
	rewriteDue string // why, or empty

	// Since the last rewrite.
	done      upserts
	witnesses []pipeline.ItemID
	checks
}

func newWriter(s *Store) *writer {
	return &writer{Store: s, pending: upserts{}, done: upserts{}, checks: newChecks(), rewriteDue: "first data"}
}

// run makes no new call to the store once ctx has ended, since it is closed then.
func (w *writer) run(ctx context.Context) {
	look := time.NewTimer(rand.N(lookEvery)) // a fleet that starts together looks at different times
	defer look.Stop()
	delay := minRetryDelay
	var retry <-chan time.Time // not nil while waiting after a failure

	checkDue := false
	for closing := false; !closing; {
		select {
		case <-w.queue.wake:
		case <-retry:
			retry = nil
		case <-look.C:
			look.Reset(lookEvery)
			w.due.look, checkDue = true, true
		case <-w.closing:
			closing, retry = true, nil
		}
		w.take()
		if w.data == nil || retry != nil || w.Down() {
			continue
		}
		err := w.catchUp(ctx)
		if err == nil && checkDue && !closing {
			checkDue = false
			err = w.check(ctx)
		}
		if err == nil {
			delay = minRetryDelay
		} else if ctx.Err() == nil {
			w.limit.Log(w.log, slog.LevelWarn, "persistent store not written", slog.Any("error", err))
			retry = time.After(delay)
			delay = min(2*delay, maxRetryDelay)
		}
	}
}

func (w *writer) take() {
	data, changed, asked := w.queue.take()
	w.data = data
	w.pending.merge(changed)
	w.due.merge(asked)
	w.surveyDue = w.surveyDue || asked.survey
	w.dropWitnesses(changed)
}

// catchUp does what is due. Whatever an error leaves undone stays due.
func (w *writer) catchUp(ctx context.Context) error {
	if err := w.rewriteIfDue(ctx); err != nil {
		return err
	}
	if err := w.refillIfEmptied(ctx); err != nil {
		return err
	}
	if w.due.replay && w.queue.isValid() {
		// A store that restarted from a backup has lost its latest writes. One that
		// has not declines these.
		w.done.merge(w.pending)
		w.pending, w.done, w.due.replay = w.done, upserts{}, false
	}
	if err := w.writePending(ctx); err != nil {
		return err
	}
	return w.rewriteIfDue(ctx)
}

func (w *writer) writePending(ctx context.Context) error {
	items := map[pipeline.ItemID]model.Parsed{}
	for id, u := range w.pending {
		items[id] = model.Parsed{Version: u.Version}
		if !u.Deleted {
			items[id], _ = model.Parse(u.Item) // the queue has left out what does not parse
		}
	}
	for _, id := range inWritingOrder(items) {
		if err := w.write(ctx, w.pending[id], items[id]); err != nil {
			return err
		}
		w.recent[id] = recentWrite{at: time.Now(), version: items[id].Version}
		w.done[id] = upsert{Change: w.pending[id].Change}
		delete(w.pending, id)
	}
	return nil
}

func (w *writer) write(ctx context.Context, u upsert, item model.Parsed) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	kind := model.SDKKind(u.Kind)
	accepted, err := w.db.Upsert(kind, u.Key, item)
	buriedAt, buried := w.buried[u.ID()]
	if err != nil || accepted || !u.didNotRise && (!buried || u.Deleted || item.Version > buriedAt) {
		return err
	}
	// The whole fleet sees the same version fall, and one rewrite is enough.
	held, err := w.get(ctx, u.ID())
	if err == nil && !bytes.Equal(kind.Serialize(held), kind.Serialize(item)) {
		w.rewriteDue = "a version did not rise"
	}
	return err
}

func (w *writer) get(ctx context.Context, id pipeline.ItemID) (model.Parsed, error) {
	if err := ctx.Err(); err != nil {
		return model.NotFound(), err
	}
	return w.db.Get(model.SDKKind(id.Kind), id.Key)
}
