package ldsdk_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestAFlagThatTheSDKCannotParseHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		widget := pipeline.Put("widget", "w", 1, []byte("[]"))
		source := pipelinetest.NewScript("source", sending(pipeline.Full, flag("a", 1, 1), unparsable("b"), flag("c", 1, 1), widget))
		c := ready(t, scripted(source, ""))
		values := func() []int { return []int{c.settled().value("a"), c.value("b"), c.value("c")} }
		assert.Equal(t, []int{1, -1, 1}, values())

		source.Add(sending(pipeline.Full, unparsable("a"), unparsable("b"), flag("c", 2, 2)))
		assert.Equal(t, []int{1, -1, 2}, values(), "an earlier good version stays")
		assert.Len(t, c.logs.With("key=a"), 1)
		assert.Len(t, c.logs.With("key=b"), 1)

		source.Add(sending(pipeline.Partial, pipeline.Delete(pipeline.KindFlag, "a", 3), flag("b", 3, 3)))
		assert.Equal(t, []int{-1, 3, 2}, values())
	})
}

func TestTheCacheMayHaveTheLastGoodVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := filepath.Join(t.TempDir(), "flags.cache")
		require.NoError(t, ready(t, scripted(pipelinetest.NewScript("old", sending(pipeline.Full, flag("a", 1, 1), unparsable("b"))), cache)).Close())
		c := ready(t, scripted(pipelinetest.NewScript("new", sending(pipeline.Partial, unparsable("a"), flag("c", 1, 1))), cache))
		assert.Equal(t, []int{1, -1, 1}, []int{c.value("a"), c.value("b"), c.value("c")})
	})
}

func TestListenersHearOfAVersionThatDidNotRise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := pipelinetest.NewScript("source", sending(pipeline.Full, flag("a", 5, 5), flag("b", 5, 5), flag("c", 5, 5), flag("d", 5, 5)))
		c := ready(t, scripted(source, "")).settled()
		flags := c.GetFlagTracker().AddFlagChangeListener()
		source.Add(sending(pipeline.Full, flag("a", 1, 1), flag("b", 5, 2), flag("c", 5, 5)))
		assert.ElementsMatch(t, []string{"a", "b", "d"}, received(flags, flagKey))
		assert.Equal(t, []int{1, 2, 5, -1}, []int{c.value("a"), c.value("b"), c.value("c"), c.value("d")})
	})
}

// A database is a persistent store that, like the real ones, ignores an upsert
// whose version does not rise, and whose Init clears only the kinds it is given.
type database struct {
	mu    sync.Mutex
	kinds map[ldstoretypes.DataKind]map[string]ldstoretypes.SerializedItemDescriptor
	inits int
}

func (d *database) Build(subsystems.ClientContext) (subsystems.PersistentDataStore, error) {
	return d, nil
}
func (d *database) Close() error           { return nil }
func (d *database) IsStoreAvailable() bool { return true }

func (d *database) IsInitialized() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.inits > 0
}

func (d *database) Init(all []ldstoretypes.SerializedCollection) error {
	d.mu.Lock()
	if d.inits++; d.inits == 1 {
		d.kinds = map[ldstoretypes.DataKind]map[string]ldstoretypes.SerializedItemDescriptor{}
	}
	for _, collection := range all {
		delete(d.kinds, collection.Kind)
	}
	d.mu.Unlock()
	for _, collection := range all {
		for _, item := range collection.Items {
			_, _ = d.Upsert(collection.Kind, item.Key, item.Item)
		}
	}
	return nil
}

func (d *database) Upsert(kind ldstoretypes.DataKind, key string, item ldstoretypes.SerializedItemDescriptor) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if old, held := d.kinds[kind][key]; held && old.Version >= item.Version {
		return false, nil
	}
	if d.kinds[kind] == nil {
		d.kinds[kind] = map[string]ldstoretypes.SerializedItemDescriptor{}
	}
	d.kinds[kind][key] = item
	return true, nil
}

func (d *database) Get(kind ldstoretypes.DataKind, key string) (ldstoretypes.SerializedItemDescriptor, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if item, held := d.kinds[kind][key]; held {
		return item, nil
	}
	return ldstoretypes.SerializedItemDescriptor{}.NotFound(), nil
}

func (d *database) GetAll(kind ldstoretypes.DataKind) (all []ldstoretypes.KeyedSerializedItemDescriptor, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, item := range d.kinds[kind] {
		all = append(all, ldstoretypes.KeyedSerializedItemDescriptor{Key: key, Item: item})
	}
	return all, nil
}

// contents lists each key with its version, once the SDK has caught up.
func (d *database) contents() string {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	versions := map[string]int{}
	for _, items := range d.kinds {
		for key, item := range items {
			if !item.Deleted {
				versions[key] = item.Version
			}
		}
	}
	return fmt.Sprint(versions)
}

func (d *database) behind(system *ldsdk.System) *ldsdk.System {
	return system.WithStore(ldcomponents.PersistentDataStore(d).NoCaching(), subsystems.DataStoreModeReadWrite)
}

func TestAPersistentStoreGetsEveryChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, segment := &database{}, pipeline.Put(pipeline.KindSegment, "s", 1, []byte(`{"key":"s","version":1}`))
		source := pipelinetest.NewScript("source", sending(pipeline.Full, flag("a", 5, 5), flag("b", 5, 5), segment))
		c := ready(t, db.behind(scripted(source, ""))).settled()
		flags := c.GetFlagTracker().AddFlagChangeListener()
		for _, step := range []struct {
			change    pipeline.Change
			want      string
			inits     int
			listeners []string
		}{
			{flag("a", 6, 6), "map[a:6 b:5 s:1]", 1, []string{"a"}},
			{flag("a", 2, 2), "map[a:2 b:5 s:1]", 2, []string{"a"}},
			{unparsable("a"), "map[a:2 b:5 s:1]", 2, nil},
			{unparsable("never-good"), "map[a:2 b:5 s:1]", 2, nil},
			{pipeline.Delete(pipeline.KindFlag, "b", 6), "map[a:2 s:1]", 3, []string{"b"}},
			{flag("b", 1, 1), "map[a:2 b:1 s:1]", 3, []string{"b"}},
			{pipeline.Delete(pipeline.KindSegment, "s", 2), "map[a:2 b:1]", 4, nil},
		} {
			source.Add(sending(pipeline.Partial, step.change))
			assert.Equal(t, step.want, db.contents())
			assert.Equal(t, step.inits, db.inits, step.want)
			assert.Equal(t, step.listeners, received(flags, flagKey), step.want)
		}
	})
}

func TestAStaleCacheNeverOverwritesAPersistentStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, cache := &database{}, filepath.Join(t.TempDir(), "flags.cache")
		require.NoError(t, ready(t, scripted(pipelinetest.NewScript("old", sending(pipeline.Full, flag("a", 1, 1), flag("b", 1, 1))), cache)).Close())
		require.NoError(t, ready(t, db.behind(scripted(pipelinetest.NewScript("fleet", sending(pipeline.Full, flag("a", 2, 2))), ""))).Close())

		source := pipelinetest.NewScript("silent")
		c := makeClient(t, ld.Config{DataSystem: db.behind(scripted(source, cache))}, 5*time.Second)
		time.Sleep(time.Minute)
		assert.Equal(t, "map[a:2]", db.contents())
		assert.Equal(t, 2, c.value("a"), "it evaluates from the store")

		source.Add(sending(pipeline.Partial, flag("a", 3, 3)))
		assert.Equal(t, "map[a:3 b:1]", db.contents())
		assert.True(t, c.Initialized())
	})
}
