package ldsdk

import (
	"errors"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
)

var errForeignData = errors.New("ldsdk: the config's DataSource was replaced after Configure, and its data is not used")

// A dataStore is what the SDK evaluates from: the pipeline's data.
type dataStore struct{ *feed }

func (s dataStore) Get(sdkKind ldstoretypes.DataKind, key string) (model.Parsed, error) {
	kind, known := model.KindOf(sdkKind)
	if !known {
		return model.NotFound(), nil
	}
	return s.catalog.Get(kind, key), nil
}

func (s dataStore) GetAll(sdkKind ldstoretypes.DataKind) ([]ldstoretypes.KeyedItemDescriptor, error) {
	kind, known := model.KindOf(sdkKind)
	if !known {
		return nil, nil
	}
	return s.catalog.All(kind), nil
}

func (s dataStore) IsInitialized() bool { return s.hasFlags() }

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
	return s.persistent != nil && s.persistent.db.IsStatusMonitoringEnabled()
}

func (s dataStore) Close() error { return s.close() }
