package ldsdk_test

import (
	"errors"
	"fmt"
	"sync"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoreimpl"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/ldsdk"
)

type (
	storedItem  = ldstoretypes.SerializedItemDescriptor
	storedKinds = map[ldstoretypes.DataKind]map[string]storedItem
)

// A database is a persistent store that, like the real ones, declines an upsert
// whose version does not rise, and whose Init clears only the kinds it is given.
type database struct {
	mu          sync.Mutex
	kinds       storedKinds
	initialized bool
	faults      faults
	counts      counts
	order       []string // the keys written
}

type faults struct {
	down, refusesWrites bool
	latency             time.Duration
	afterGet            func()
}

type counts struct{ inits, writes, gets, refused, closes int }

func newDatabase() *database {
	d := &database{}
	d.empty()
	return d
}

// builder has no cache, whose janitor goroutine would outlive a test.
func (d *database) builder() *ldcomponents.PersistentDataStoreBuilder {
	return ldcomponents.PersistentDataStore(d).NoCaching()
}

func (d *database) behind(system *ldsdk.System) *ldsdk.System {
	return system.WithStore(d.builder(), subsystems.DataStoreModeReadWrite)
}

func (d *database) empty() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.kinds, d.initialized = storedKinds{ldstoreimpl.Features(): {}, ldstoreimpl.Segments(): {}}, false
}

// put writes a flag as another process might, whatever its version. Version 0 removes it.
func (d *database) put(key string, version int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.kinds[ldstoreimpl.Features()][key] = storedItem{Version: version, SerializedItem: flag(key, version, version).Object}
	if version == 0 {
		delete(d.kinds[ldstoreimpl.Features()], key)
	}
}

func (d *database) set(f faults) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults = f
}

// counted returns the counts since it was last called, once the client has caught up.
func (d *database) counted() counts {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.counts
	d.counts = counts{}
	return c
}

// contents lists each key with its version, once the client has caught up.
func (d *database) contents() string {
	synctest.Wait()
	return d.contentsNow()
}

func (d *database) contentsNow() string {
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

// do runs one request under the lock, unless a fault is in its way.
func (d *database) do(isWrite bool, request func()) error {
	d.mu.Lock()
	latency := d.faults.latency
	d.mu.Unlock()
	time.Sleep(latency)

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.faults.down || isWrite && d.faults.refusesWrites {
		d.counts.refused++
		return errors.New("the database refuses")
	}
	request()
	return nil
}

func (d *database) Build(subsystems.ClientContext) (subsystems.PersistentDataStore, error) {
	return d, nil
}

func (d *database) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.counts.closes++
	return nil
}

func (d *database) IsStoreAvailable() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.faults.down
}

func (d *database) IsInitialized() (initialized bool) {
	_ = d.do(false, func() { initialized = d.initialized })
	return initialized
}

func (d *database) Init(all []ldstoretypes.SerializedCollection) error {
	return d.do(true, func() {
		d.counts.inits++
		d.initialized = true
		for _, collection := range all {
			clear(d.kinds[collection.Kind])
			for _, item := range collection.Items {
				d.write(collection.Kind, item.Key, item.Item)
			}
		}
	})
}

func (d *database) write(kind ldstoretypes.DataKind, key string, item storedItem) {
	d.kinds[kind][key] = item
	d.counts.writes++
	d.order = append(d.order, key)
}

func (d *database) Upsert(kind ldstoretypes.DataKind, key string, item storedItem) (accepted bool, err error) {
	err = d.do(true, func() {
		if old, held := d.kinds[kind][key]; !held || old.Version < item.Version {
			d.write(kind, key, item)
			accepted = true
		}
	})
	return accepted, err
}

func (d *database) Get(kind ldstoretypes.DataKind, key string) (item storedItem, err error) {
	item = item.NotFound()
	err = d.do(false, func() {
		d.counts.gets++
		if stored, held := d.kinds[kind][key]; held {
			item = stored
		}
		if d.faults.afterGet != nil {
			d.faults.afterGet()
		}
	})
	return item, err
}

func (d *database) GetAll(kind ldstoretypes.DataKind) (all []ldstoretypes.KeyedSerializedItemDescriptor, err error) {
	err = d.do(false, func() {
		for key, item := range d.kinds[kind] {
			all = append(all, ldstoretypes.KeyedSerializedItemDescriptor{Key: key, Item: item})
		}
	})
	return all, err
}
