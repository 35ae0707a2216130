package ldsdk

import (
	"context"
	"errors"
	"sync"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
)

// Configure returns cfg with flagpipe as its DataSource and DataStore. The SDK then
// evaluates from the pipeline's current snapshot, and an item is parsed when it is
// first asked for.
//
// A DataStore already in cfg is taken as a persistent store, as by
// [System.WithStore] in read-write mode. A DataSource or a DataSystem already there
// makes MakeCustomClient fail, with an error that says so.
//
// A client with no SDK key sends LaunchDarkly no events.
func (s *System) Configure(cfg ld.Config) ld.Config {
	persistent, err := s.persistentIn(cfg)
	if err != nil {
		// The SDK builds a DataSystem in preference to the other two, even when offline.
		cfg.DataSystem = builder[subsystems.DataSystemConfiguration](
			func(subsystems.ClientContext) (subsystems.DataSystemConfiguration, error) {
				return subsystems.DataSystemConfiguration{}, err
			})
		return cfg
	}

	if cfg.HTTP == nil {
		cfg.HTTP = ldcomponents.HTTPConfiguration()
	}
	cfg.HTTP = keylessHTTP{cfg.HTTP}

	// One Config may make several clients. For each, the SDK builds the store and then
	// the source, which finds the store's feed here by the client's instance ID.
	var feeds sync.Map
	cfg.DataStore = builder[subsystems.DataStore](func(sdk subsystems.ClientContext) (subsystems.DataStore, error) {
		f, err := s.newFeed(sdk, persistent)
		if err != nil {
			return nil, err
		}
		if f.offline { // it builds no source, so end its pipeline here: Refresh and WaitReady would wait for good
			_ = f.composite.Run(context.Background()) // fails at once, and the status says why
		} else {
			feeds.Store(sdk.GetInstanceID(), f)
		}
		s.latest.Store(f)
		return dataStore{f}, nil
	})
	cfg.DataSource = builder[subsystems.DataSource](func(sdk subsystems.ClientContext) (subsystems.DataSource, error) {
		value, _ := feeds.LoadAndDelete(sdk.GetInstanceID())
		f, built := value.(*feed)
		if !built {
			return nil, errors.New("ldsdk: the config's DataStore was replaced after Configure: set it before")
		}
		return &dataSource{feed: f, sink: sdk.GetDataSourceUpdateSink()}, nil
	})
	return cfg
}

func (s *System) persistentIn(cfg ld.Config) (persistentStore, error) {
	switch {
	case cfg.DataSource == ldcomponents.ExternalUpdatesOnly():
		return persistentStore{}, errors.New("ldsdk: the config given to Configure has ExternalUpdatesOnly, so this client only reads its store: " +
			"do not call Configure for it. To have it fetch flags too and still never write, " +
			"move its DataStore to WithStore with DataStoreModeRead, and only then drop ExternalUpdatesOnly")
	case cfg.DataSource != nil:
		return persistentStore{}, errors.New("ldsdk: the config given to Configure already has a DataSource: " +
			"remove it, or do not call Configure where that source, such as test data, should be used")
	case cfg.DataSystem != nil:
		return persistentStore{}, errors.New("ldsdk: the config given to Configure already has a DataSystem: remove it")
	case cfg.DataStore == nil || cfg.DataStore == ldcomponents.InMemoryDataStore():
		return s.persistent, nil
	case s.persistent.builder != nil:
		return persistentStore{}, errors.New("ldsdk: the config given to Configure has a DataStore, and WithStore gave another: remove one")
	default:
		return persistentStore{cfg.DataStore, subsystems.DataStoreModeReadWrite}, nil
	}
}

// A builder is a function as one of the SDK's component configurers.
type builder[T any] func(subsystems.ClientContext) (T, error)

func (b builder[T]) Build(sdk subsystems.ClientContext) (T, error) { return b(sdk) }
