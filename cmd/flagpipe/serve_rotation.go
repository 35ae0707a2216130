package main

import (
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/cache"
)

// cacheKeyTimeout keeps a file system that hangs from holding up the start.
const cacheKeyTimeout = time.Second

// configForRotation lets a restart carry on with a rotation of keys. If the cache belongs to
// an accepted key other than the first, the pipeline starts with that key and then hears of
// the first, as it did before the restart. So it loads the cache, and goes on with the old
// key if the new one is refused.
func (f *sourceFlags) configForRotation(firstKey func() string, accepted []string, logger *slog.Logger) (flagpipe.Config, error) {
	cfg, err := f.configWithKey(firstKey, logger)
	if err != nil || len(accepted) < 2 || cfg.Cache.Path == "" {
		return cfg, err
	}
	held := indexOfCacheKey(cfg, accepted)
	if held <= 0 {
		return cfg, nil
	}
	var configured atomic.Bool
	defer configured.Store(true)
	return f.configWithKey(func() string {
		if configured.Load() {
			return firstKey()
		}
		return accepted[held]
	}, logger)
}

// indexOfCacheKey returns -1 if the cache belongs to none of the keys.
func indexOfCacheKey(cfg flagpipe.Config, keys []string) int {
	found := make(chan int, 1)
	go func() {
		found <- slices.IndexFunc(keys, func(key string) bool {
			return cache.File{Path: cfg.Cache.Path, Scope: cfg.CacheScopeFor(key)}.IsOfScope()
		})
	}()
	select {
	case index := <-found:
		return index
	case <-time.After(cacheKeyTimeout):
		return -1
	}
}
