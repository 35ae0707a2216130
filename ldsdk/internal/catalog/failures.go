package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"maps"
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

// parse returns NotFound for an item that does not parse.
func (f *failures) parse(item pipeline.Item) model.Parsed {
	parsed, err := model.Parse(item)
	if err == nil {
		return parsed
	}
	if f.add(item) {
		f.limit.Log(f.log, slog.LevelError, "item not served: SDKs cannot parse it",
			slog.String("kind", string(item.Kind)),
			slog.String("key", fmt.Sprintf("%.256s", item.Key)),
			slog.String("error", fmt.Sprintf("%.256s", cmp.Or(sdkcheck.Fault(item), err))))
	}
	return model.NotFound()
}

func (f *failures) has(item pipeline.Item) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hasLocked(item)
}

func (f *failures) hasLocked(item pipeline.Item) bool {
	return slices.ContainsFunc(f.items[item.ID()], func(k pipeline.Item) bool { return bytes.Equal(k.Object, item.Object) })
}

func (f *failures) add(item pipeline.Item) (added bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hasLocked(item) {
		return false
	}
	if f.items == nil {
		f.items = map[pipeline.ItemID][]pipeline.Item{}
	}
	f.items[item.ID()] = append(f.items[item.ID()], item)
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

func (f *failures) list() []pipeline.ItemID {
	f.prune()
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.items))
}

// holds reports whether data has this version of an item.
func holds(data *store.Snapshot, item pipeline.Item) bool {
	held, found := data.Get(item.Kind, item.Key)
	return found && bytes.Equal(held.Object, item.Object)
}
