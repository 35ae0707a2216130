package flagpipe

import (
	"context"
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/pipeline"
)

const cacheSource = "cache"

// openCache starts the cache's reader and its writer, and reports whether there is
// a cache. Neither is in the errgroup, since a file system can hang for good.
func (l *loop) openCache(ctx context.Context) bool {
	settings := l.cfg.Cache
	if settings.Path == "" {
		return false
	}
	// A later run without the stages must not resume from rewritten data.
	l.cache = cache.NewWriter(l.cfg.disk, settings.Path, l.cfg.Logger.With("path", settings.Path), len(l.cfg.Stages) == 0)
	go l.cache.Run()
	go func() {
		set, confirmedAt, err := l.cfg.disk.Read(cache.File{Path: settings.Path, Scope: settings.Scope}, settings.MaxAge)
		l.tell(ctx, func() { l.takeCache(ctx, set, confirmedAt, err) })
	}()
	return true
}

// takeCache handles the outcome of reading the cache, however late it comes.
func (l *loop) takeCache(ctx context.Context, set pipeline.ChangeSet, confirmedAt time.Time, err error) {
	log := l.cfg.Logger.With("path", l.cfg.Cache.Path)
	if !l.plan.WantsCache() {
		log.Debug("cache read after other data came")
		return
	}
	if err == nil {
		set, err = l.runStages(ctx, set, cacheSource, false)
	}
	now := time.Now()
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, cache.ErrMissing):
		log.Debug("no cache yet")
		l.plan.CacheDone(now)
	case err != nil:
		log.Warn("cache skipped", "error", err)
		l.plan.CacheDone(now)
	default:
		if len(l.cfg.Stages) > 0 {
			set.Selector = pipeline.Selector{} // the stages may have changed since it was written
		}
		l.apply(now, set, cacheSource)
		if confirmedAt.After(now) {
			confirmedAt = now // and the first confirmation replaces the file
		} else {
			l.cache.Holds(cache.Confirmed{Data: l.data(), At: confirmedAt, Scope: l.cacheScope})
		}
		log.Info("cache loaded", "items", l.data().Len(), "confirmed_at", confirmedAt)
		l.plan.CacheLoaded(now, confirmedAt)
	}
}
