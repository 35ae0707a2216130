package flagpipe

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// The least time between two writes of the cache, by what the second is for.
const (
	writeChangesEvery      = time.Second
	retryWriteEvery        = 30 * time.Second
	writeConfirmationEvery = 5 * time.Minute
)

// openCache loads the cache, if one is configured, and starts its writer.
func (l *loop) openCache(ctx context.Context) {
	if l.cfg.Cache.Path == "" {
		return
	}
	w := &cacheWriter{
		file:   cache.File{Path: l.cfg.Cache.Path, Scope: l.cfg.Cache.Scope},
		log:    l.cfg.Logger.With("path", l.cfg.Cache.Path),
		staged: len(l.cfg.Stages) > 0,
		wake:   make(chan struct{}, 1),
	}
	switch err := l.loadCache(ctx, w.file); {
	case ctx.Err() != nil:
		return
	case errors.Is(err, cache.ErrMissing):
		w.log.Debug("no cache yet")
	case err != nil:
		w.log.Warn("cache skipped", "error", err)
	default:
		w.log.Info("cache loaded", "items", l.data.Len(), "confirmed_at", l.plan.status.ConfirmedAt)
		w.written = confirmedData{l.data, l.plan.status.ConfirmedAt}
		w.latest = w.written
	}
	l.cache = w
	l.group.Go(w.run)
}

func (l *loop) loadCache(ctx context.Context, file cache.File) error {
	set, confirmedAt, err := file.Read(l.cfg.Cache.MaxAge)
	if err != nil {
		return err
	}
	if set, err = l.runStages(ctx, set, "cache", false); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(l.cfg.Stages) > 0 {
		set.Selector = pipeline.Selector{} // the stages may have changed since it was written
	}
	l.data = l.data.Apply(set)
	l.plan.held, l.plan.status.ConfirmedAt = fromCache, earlier(confirmedAt, time.Now())
	return nil
}

type confirmedData struct {
	data *store.Snapshot
	at   time.Time
}

// A cacheWriter writes the latest confirmed data, off the loop. A nil one does nothing.
type cacheWriter struct {
	file   cache.File
	log    *slog.Logger
	staged bool
	wake   chan struct{} // closed by the loop's last act

	mu     sync.Mutex
	latest confirmedData

	// Only run's goroutine touches these.
	written confirmedData
	triedAt time.Time
	failing bool
}

func (w *cacheWriter) offer(data *store.Snapshot, confirmedAt time.Time) {
	if w == nil {
		return
	}
	w.mu.Lock()
	w.latest = confirmedData{data, confirmedAt}
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *cacheWriter) close() {
	if w != nil {
		close(w.wake)
	}
}

// run returns no error, since the cache must never hold up live data.
func (w *cacheWriter) run() error {
	var next alarm
	defer next.set(time.Time{})
	for open := true; open; {
		select {
		case _, open = <-w.wake:
		case <-next.c:
			next.rang()
		}
		w.mu.Lock()
		latest := w.latest
		w.mu.Unlock()

		if at := w.dueAt(latest); due(at, time.Now()) || !open && !at.IsZero() {
			w.write(latest)
		}
		next.set(w.dueAt(latest))
	}
	return nil
}

// dueAt returns when latest should be written, or zero if it has been.
func (w *cacheWriter) dueAt(latest confirmedData) time.Time {
	switch {
	case latest.data == w.written.data && latest.at.Equal(w.written.at):
		return time.Time{}
	case w.failing:
		return w.triedAt.Add(retryWriteEvery)
	case latest.data != w.written.data:
		return w.triedAt.Add(writeChangesEvery)
	default:
		return later(w.triedAt, w.written.at).Add(writeConfirmationEvery)
	}
}

func (w *cacheWriter) write(c confirmedData) {
	selector := c.data.Selector()
	if w.staged {
		selector = pipeline.Selector{} // a later run without the stages must not resume from rewritten data
	}
	err := w.file.Write(c.data, selector, c.at)
	switch {
	case err != nil && !w.failing:
		w.log.Warn("cache not written", "error", err)
	case err == nil && w.failing:
		w.log.Info("cache written again")
	}
	if w.triedAt, w.failing = time.Now(), err != nil; err == nil {
		w.written = c
	}
}
