package ldsdk

import (
	"errors"
	"slices"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

var errForeignData = errors.New("ldsdk: the config's DataSource was replaced after Configure, and its data is not used")

// A dataStore is what the SDK evaluates from: the pipeline's data or, before that,
// a persistent store with the overrides laid over it.
type dataStore struct{ *feed }

func (s dataStore) Get(sdkKind ldstoretypes.DataKind, key string) (model.Parsed, error) {
	kind, known := model.KindOf(sdkKind)
	if !known {
		return model.NotFound(), nil
	}
	if s.gate.readsStore() {
		if _, found := s.composite.Snapshot().Overrides().Get(kind, key); found {
			return s.catalog.Get(kind, key), nil
		}
		if override, found := (*s.relayed.Load())[pipeline.ItemID{Kind: kind, Key: key}]; found {
			return override, nil
		}
		if item, err := s.persistent.Get(sdkKind, key); err == nil || s.gate.readsStore() {
			return item, err
		}
	}
	return s.catalog.Get(kind, key), nil
}

func (s dataStore) GetAll(sdkKind ldstoretypes.DataKind) ([]ldstoretypes.KeyedItemDescriptor, error) {
	kind, known := model.KindOf(sdkKind)
	if !known {
		return nil, nil
	}
	if s.gate.readsStore() {
		if stored, err := s.persistent.GetAll(sdkKind); err == nil || s.gate.readsStore() {
			return layOver(stored, s.overrides(kind)), err
		}
	}
	return s.catalog.All(kind), nil
}

// overrides returns the client's own, and beneath them its relay's.
func (s dataStore) overrides(kind pipeline.Kind) map[string]model.Parsed {
	all := map[string]model.Parsed{}
	for item := range s.composite.Snapshot().Overrides().All() {
		if item.Kind == kind {
			all[item.Key] = s.catalog.Get(kind, item.Key)
		}
	}
	for id, override := range *s.relayed.Load() {
		if _, own := all[id.Key]; !own && id.Kind == kind {
			all[id.Key] = override
		}
	}
	return all
}

// layOver leaves stored as it is, since the SDK caches it.
func layOver(stored []ldstoretypes.KeyedItemDescriptor, overrides map[string]model.Parsed) []ldstoretypes.KeyedItemDescriptor {
	all := slices.DeleteFunc(slices.Clone(stored), func(item ldstoretypes.KeyedItemDescriptor) bool {
		_, overridden := overrides[item.Key]
		return overridden
	})
	for key, override := range overrides {
		all = append(all, ldstoretypes.KeyedItemDescriptor{Key: key, Item: override})
	}
	return all
}

// IsInitialized does not count overrides alone: the client would then say that it
// is initialized, with nearly every flag missing.
func (s dataStore) IsInitialized() bool {
	if s.gate.readsStore() {
		return s.persistent.IsInitialized()
	}
	return s.composite.Status().Ready
}

// Init stores nothing. The notifier calls it with no data, to reach the listeners.
func (s dataStore) Init(data []ldstoretypes.Collection) error {
	if len(data) > 0 {
		return errForeignData
	}
	return nil
}

// Upsert stores nothing. It answers "updated" so that the SDK tells its listeners.
func (s dataStore) Upsert(_ ldstoretypes.DataKind, _ string, item model.Parsed) (bool, error) {
	if item.Item != nil {
		return false, errForeignData
	}
	return true, nil
}

func (s dataStore) IsStatusMonitoringEnabled() bool {
	return s.persistent != nil && s.persistent.IsStatusMonitoringEnabled()
}

func (s dataStore) Close() error { return s.close() }
