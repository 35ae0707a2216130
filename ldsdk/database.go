package ldsdk

import (
	"context"
	"reflect"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A database is one of the SDK's persistent stores as a persist.DB.
type database struct {
	store         subsystems.DataStore
	isInitialized func() bool
}

func newDatabase(store subsystems.DataStore) database {
	// We must see what the store really holds. Without its cache, the SDK's wrapper
	// also stops making a read wait for an earlier one, which may have hung.
	if cached, ok := store.(interface{ DropCache() }); ok {
		cached.DropCache()
	}
	if adapter, ok := adapterIn(store); ok {
		return database{store, adapter.IsInitialized}
	}
	return database{store, store.IsInitialized}
}

// adapterIn finds the adapter inside the SDK's wrapper, which has no method that gives it.
// The wrapper's IsInitialized stays true once it has been, and so would hide a loss.
func adapterIn(store subsystems.DataStore) (adapter subsystems.PersistentDataStore, ok bool) {
	wrapper := reflect.Indirect(reflect.ValueOf(store))
	if wrapper.Kind() != reflect.Struct || !wrapper.CanAddr() {
		return nil, false
	}
	core := wrapper.FieldByName("core")
	if !core.IsValid() {
		return nil, false
	}
	return reflect.TypeAssert[subsystems.PersistentDataStore](reflect.NewAt(core.Type(), core.Addr().UnsafePointer()).Elem())
}

func (d database) IsInitialized(context.Context) (bool, error) { return d.isInitialized(), nil }

func (d database) Get(_ context.Context, id pipeline.ItemID) (pipeline.Change, error) {
	item, err := d.store.Get(model.SDKKind(id.Kind), id.Key)
	return serialize(id.Kind, id.Key, item), err
}

func (d database) GetAll(_ context.Context, kind pipeline.Kind) ([]pipeline.Change, error) {
	stored, err := d.store.GetAll(model.SDKKind(kind))
	all := make([]pipeline.Change, len(stored))
	for i, item := range stored {
		all[i] = serialize(kind, item.Key, item.Item)
	}
	return all, err
}

// getText is called only for an override, which only a relay's Redis holds. Its adapters go by a kind's name.
func (d database) getText(id pipeline.ItemID) ([]byte, error) {
	item, err := d.store.Get(asText{model.SDKKind(id.Kind)}, id.Key)
	text, _ := item.Item.([]byte)
	return text, err
}

// asText is a kind whose items are not parsed.
type asText struct{ ldstoretypes.DataKind }

func (asText) Deserialize(text []byte) (model.Parsed, error) { return model.Parsed{Item: text}, nil }

func (d database) Upsert(_ context.Context, item pipeline.Change) (bool, error) {
	parsed, err := deserialize(item)
	if err != nil {
		return false, err
	}
	return d.store.Upsert(model.SDKKind(item.Kind), item.Key, parsed)
}

func (d database) ReplaceAll(_ context.Context, all []pipeline.Change) error {
	byKind := map[pipeline.Kind][]ldstoretypes.KeyedItemDescriptor{}
	for _, item := range all {
		parsed, err := deserialize(item)
		if err != nil {
			return err
		}
		byKind[item.Kind] = append(byKind[item.Kind], ldstoretypes.KeyedItemDescriptor{Key: item.Key, Item: parsed})
	}
	// Both kinds are always named, since a store clears only those that are.
	return d.store.Init([]ldstoretypes.Collection{
		{Kind: model.SDKKind(pipeline.KindSegment), Items: byKind[pipeline.KindSegment]},
		{Kind: model.SDKKind(pipeline.KindFlag), Items: byKind[pipeline.KindFlag]},
	})
}

func serialize(kind pipeline.Kind, key string, item model.Parsed) pipeline.Change {
	if item.Item == nil {
		return pipeline.Delete(kind, key, item.Version)
	}
	return pipeline.Put(kind, key, item.Version, model.SDKKind(kind).Serialize(item))
}

func deserialize(item pipeline.Change) (model.Parsed, error) {
	if item.Deleted {
		return model.Parsed{Version: item.Version}, nil
	}
	return model.Parse(item.Item)
}
