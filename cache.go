package flagpipe

import (
	"context"
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/pipeline"
)

// openCache loads the cache, if one is configured, and starts its writer.
func (l *loop) openCache(ctx context.Context) {
	if l.cfg.Cache.Path == "" {
		return
	}
	file, log := cache.File{Path: l.cfg.Cache.Path, Scope: l.cfg.Cache.Scope}, l.cfg.Logger.With("path", l.cfg.Cache.Path)
	loaded, err := l.loadCache(ctx, file)
	switch {
	case ctx.Err() != nil:
		return
	case errors.Is(err, cache.ErrMissing):
		log.Debug("no cache yet")
	case err != nil:
		log.Warn("cache skipped", "error", err)
	default:
		log.Info("cache loaded", "items", l.data.Len(), "confirmed_at", loaded.At)
	}
	// A later run without the stages must not resume from rewritten data.
	l.cache = cache.NewWriter(file, log, len(l.cfg.Stages) == 0, loaded)
	l.group.Go(l.cache.Run)
}

func (l *loop) loadCache(ctx context.Context, file cache.File) (loaded cache.Confirmed, err error) {
	set, confirmedAt, err := file.Read(l.cfg.Cache.MaxAge)
	if err != nil {
		return loaded, err
	}
	if set, err = l.runStages(ctx, set, "cache", false); err != nil {
		return loaded, err
	}
	if err := ctx.Err(); err != nil {
		return loaded, err
	}
	if len(l.cfg.Stages) > 0 {
		set.Selector = pipeline.Selector{} // the stages may have changed since it was written
	}
	l.data = l.data.Apply(set)
	loaded = cache.Confirmed{Data: l.data, At: deadline.Earliest(confirmedAt, time.Now())}
	l.plan.CacheLoaded(loaded.At)
	return loaded, nil
}
