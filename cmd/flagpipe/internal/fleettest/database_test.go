package fleettest

import (
	"sync"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoreimpl"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"
)

type storedItem = ldstoretypes.SerializedItemDescriptor

// A database is the pods' persistent store. Like the real ones, it declines an upsert
// whose version does not rise. Its witness sees it after every write.
type database struct {
	witness *witness

	mu          sync.Mutex
	kinds       map[ldstoretypes.DataKind]map[string]storedItem
	initialized bool
}

func newDatabase(w *witness) *database {
	return &database{witness: w, kinds: map[ldstoretypes.DataKind]map[string]storedItem{ldstoreimpl.Features(): {}, ldstoreimpl.Segments(): {}}}
}

func (d *database) Close() error           { return nil }
func (d *database) IsStoreAvailable() bool { return true }

func (d *database) IsInitialized() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.initialized
}

func (d *database) values() values {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.valuesLocked()
}

func (d *database) valuesLocked() (v values) {
	for i, key := range flagKeys {
		if item := d.kinds[ldstoreimpl.Features()][key]; !item.Deleted {
			v[i] = valueIn(item.SerializedItem)
		}
	}
	return v
}

func (d *database) Init(all []ldstoretypes.SerializedCollection) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.initialized = true
	for _, collection := range all {
		d.kinds[collection.Kind] = map[string]storedItem{}
		for _, item := range collection.Items {
			d.kinds[collection.Kind][item.Key] = item.Item
		}
	}
	d.witness.see(d.valuesLocked())
	return nil
}

func (d *database) Upsert(kind ldstoretypes.DataKind, key string, item storedItem) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if old, held := d.kinds[kind][key]; held && old.Version >= item.Version {
		return false, nil
	}
	d.kinds[kind][key] = item
	d.witness.see(d.valuesLocked())
	return true, nil
}

func (d *database) Get(kind ldstoretypes.DataKind, key string) (storedItem, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if item, held := d.kinds[kind][key]; held {
		return item, nil
	}
	return storedItem{}.NotFound(), nil
}

func (d *database) GetAll(kind ldstoretypes.DataKind) (all []ldstoretypes.KeyedSerializedItemDescriptor, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, item := range d.kinds[kind] {
		all = append(all, ldstoretypes.KeyedSerializedItemDescriptor{Key: key, Item: item})
	}
	return all, nil
}
