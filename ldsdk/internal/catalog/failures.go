package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// failures remembers the items that did not parse, whoever tried, and logs each once.
type failures struct {
	current func() *store.Snapshot
	log     *slog.Logger
	limit   loglimit.Limiter

	mu sync.Mutex
	// One key may have several: the server's, an override, and those not yet pruned.
	items map[pipeline.ItemID][]pipeline.Item
}

func (f *failures) parse(item pipeline.Item) (_ model.Parsed, ok bool) {
	parsed, err := model.Parse(item)
	if err != nil && f.add(item) {
		f.limit.Log(f.log, slog.LevelError, "the SDK cannot parse an item; any earlier version stays",
			slog.String("kind", string(item.Kind)),
			slog.String("key", fmt.Sprintf("%.256s", item.Key)),
			slog.String("error", fmt.Sprintf("%.256s", cmp.Or(sdkcheck.Fault(item), err))))
	}
	return parsed, err == nil
}

func (f *failures) add(item pipeline.Item) (added bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.items[item.ID()]
	if slices.ContainsFunc(known, func(k pipeline.Item) bool { return bytes.Equal(k.Object, item.Object) }) {
		return false
	}
	if f.items == nil {
		f.items = map[pipeline.ItemID][]pipeline.Item{}
	}
	f.items[item.ID()] = append(known, item)
	return true
}

// prune forgets the items that the pipeline has replaced.
func (f *failures) prune() {
	f.mu.Lock()
	defer f.mu.Unlock()
	data := f.current()
	for id, items := range f.items {
		f.items[id] = slices.DeleteFunc(items, func(item pipeline.Item) bool {
			return !holds(data.WithoutOverrides(), item) && !holds(data.Overrides(), item)
		})
		if len(f.items[id]) == 0 {
			delete(f.items, id)
		}
	}
}

func (f *failures) list() (ids []pipeline.ItemID) {
	f.prune()
	f.mu.Lock()
	for id := range f.items {
		ids = append(ids, id)
	}
	f.mu.Unlock()
	slices.SortFunc(ids, func(a, b pipeline.ItemID) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
	})
	return ids
}
