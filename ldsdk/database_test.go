package ldsdk_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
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
	offered     []string // the keys of all upserts, declined ones too
	afterWrite  func()   // called with the lock held
}

type faults struct {
	down, refusesWrites bool
	latency             time.Duration
	// dropsWrites is how the SDK's adapter shows a Redis that is read-only.
	dropsWrites bool
	// An item over maxSize is dropped, as by the SDK's adapter for DynamoDB. With
	// sizeError, the whole call fails.
	maxSize   int
	sizeError bool
	// These calls wait until the channel is closed, and then take effect. A mark's upsert is not held.
	holdCalls, holdInits, holdUpserts chan struct{}
}

// counts leaves the marks out of writes. Scans are calls of GetAll.
type counts struct{ inits, writes, gets, scans, refused, held, closes int }

func isMark(key string) bool { return strings.HasPrefix(key, "$flagpipe-") }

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

func (d *database) uninitialize() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.initialized = false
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

// backup returns a function that puts the present contents back.
func (d *database) backup() (restore func()) {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	saved, initialized := storedKinds{}, d.initialized
	for kind, items := range d.kinds {
		saved[kind] = maps.Clone(items)
	}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.kinds, d.initialized = saved, initialized
	}
}

// rewriteAsAnotherSDK leaves flags at these versions, and no marks.
func (d *database) rewriteAsAnotherSDK(versions map[string]int) {
	d.empty()
	for key, version := range versions {
		d.put(key, version)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.initialized = true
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
	time.Sleep(d.faultsNow().latency)
	d.waitFor(d.faultsNow().holdCalls)

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.faults.down || isWrite && d.faults.refusesWrites {
		d.counts.refused++
		return errors.New("the database refuses")
	}
	request()
	if isWrite && d.afterWrite != nil {
		d.afterWrite()
	}
	return nil
}

func (d *database) faultsNow() faults {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.faults
}

func (d *database) waitFor(hold chan struct{}) {
	if hold != nil {
		d.mu.Lock()
		d.counts.held++
		d.mu.Unlock()
		<-hold
	}
}

// fits reports whether the database takes an item, and the error that it gives if not.
func (d *database) fits(item storedItem) (bool, error) {
	if d.faults.maxSize == 0 || len(item.SerializedItem) <= d.faults.maxSize {
		return true, nil
	}
	d.counts.refused++
	if d.faults.sizeError {
		return false, errors.New("too large")
	}
	return false, nil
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
	d.waitFor(d.faultsNow().holdCalls)
	return !d.faultsNow().down
}

func (d *database) IsInitialized() (initialized bool) {
	_ = d.do(false, func() { initialized = d.initialized })
	return initialized
}

func (d *database) Init(all []ldstoretypes.SerializedCollection) (refusal error) {
	d.waitFor(d.faultsNow().holdInits)
	err := d.do(true, func() {
		next := maps.Clone(d.kinds)
		for _, collection := range all {
			next[collection.Kind] = map[string]storedItem{}
			for _, item := range collection.Items {
				var fits bool
				if fits, refusal = d.fits(item.Item); refusal != nil {
					return
				} else if fits {
					d.write(next[collection.Kind], item.Key, item.Item)
				}
			}
		}
		d.counts.inits++
		d.kinds, d.initialized = next, true
	})
	return errors.Join(err, refusal)
}

func (d *database) write(items map[string]storedItem, key string, item storedItem) {
	items[key] = item
	if !isMark(key) {
		d.counts.writes++
		d.order = append(d.order, key)
	}
}

func (d *database) Upsert(kind ldstoretypes.DataKind, key string, item storedItem) (accepted bool, refusal error) {
	if !isMark(key) {
		d.waitFor(d.faultsNow().holdUpserts)
	}
	err := d.do(true, func() {
		if !isMark(key) {
			d.offered = append(d.offered, key)
		}
		old, held := d.kinds[kind][key]
		accepted, refusal = d.fits(item)
		accepted = accepted && (!held || old.Version < item.Version)
		if accepted && !d.faults.dropsWrites {
			d.write(d.kinds[kind], key, item)
		}
	})
	return accepted, errors.Join(err, refusal)
}

func (d *database) Get(kind ldstoretypes.DataKind, key string) (item storedItem, err error) {
	item = item.NotFound()
	err = d.do(false, func() {
		d.counts.gets++
		if stored, held := d.kinds[kind][key]; held {
			item = stored
		}
	})
	return item, err
}

func (d *database) GetAll(kind ldstoretypes.DataKind) (all []ldstoretypes.KeyedSerializedItemDescriptor, err error) {
	err = d.do(false, func() {
		d.counts.scans++
		for key, item := range d.kinds[kind] {
			all = append(all, ldstoretypes.KeyedSerializedItemDescriptor{Key: key, Item: item})
		}
	})
	return all, err
}
