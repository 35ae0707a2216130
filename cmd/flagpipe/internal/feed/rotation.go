package feed

import (
	"log/slog"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/cache"
)

// cacheKeyTimeout keeps a file system that hangs from holding up the start.
const cacheKeyTimeout = time.Second

// ConfigForRotation lets a restart carry on with a rotation of keys. If the cache belongs to
// an accepted key other than the first, the pipeline starts with that key and then hears of
// the first, as it did before the restart. So it loads the cache, and goes on with the old
// key if the new one is refused.
func (s Sources) ConfigForRotation(firstKey func() string, accepted []string, logger *slog.Logger) (flagpipe.Config, error) {
	cfg, err := s.Config(firstKey, logger)
	if err == nil && len(accepted) > 1 && cfg.Cache.Path != "" && cfg.Cache.ScopeFunc != nil {
		cfg.Keyring.SetWorking(keyOfCache(cfg, accepted), nil)
	}
	return cfg, err
}

// keyOfCache returns the key that the cache belongs to, or else the first.
func keyOfCache(cfg flagpipe.Config, keys []string) string {
	var files []cache.File
	for _, key := range keys {
		cfg.Keyring.SetWorking(key, nil)
		files = append(files, cache.File{Path: cfg.Cache.Path, Scope: cfg.Cache.ScopeFunc()})
	}
	found := make(chan int, 1)
	go func() { found <- slices.IndexFunc(files, cache.File.IsOfScope) }()
	select {
	case index := <-found:
		return keys[max(index, 0)]
	case <-time.After(cacheKeyTimeout):
		return keys[0]
	}
}
