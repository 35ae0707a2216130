package redisstore_test

import (
	"errors"
	"log/slog"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// startService starts a client of package ldsdk whose only flags are those in Redis.
func (w *world) startService() *flagpipe.Composite {
	system := ldsdk.Custom(flagpipe.Options{Logger: slog.New(slog.DiscardHandler)}, func(flagpipe.Options) (flagpipe.Config, error) {
		return flagpipe.Config{Synchronizers: []pipeline.Source{pipelinetest.NewScript("silent")}}, nil
	}).WithStore(ldcomponents.PersistentDataStore(adapter{world: w}).NoCaching(), subsystems.DataStoreModeRead)
	config := ld.Config{Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging()}
	client, err := ld.MakeCustomClient("", system.Configure(config), 0)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { assert.NoError(w.t, client.Close()) })
	return system.Composite()
}

// An adapter has the methods of an SDK's adapter for Redis that read.
type adapter struct {
	subsystems.PersistentDataStore
	*world
}

type storedItem = ldstoretypes.SerializedItemDescriptor

func (a adapter) Build(subsystems.ClientContext) (subsystems.PersistentDataStore, error) {
	return a, nil
}
func (a adapter) Close() error           { return nil }
func (a adapter) IsInitialized() bool    { return a.direct.Exists(a.t.Context(), "p:$inited").Val() > 0 }
func (a adapter) IsStoreAvailable() bool { return true }

func (a adapter) Get(kind ldstoretypes.DataKind, key string) (storedItem, error) {
	text, err := a.direct.HGet(a.t.Context(), "p:"+kind.GetName(), key).Bytes()
	if errors.Is(err, redis.Nil) {
		return storedItem{}.NotFound(), nil
	}
	return storedItem{SerializedItem: text}, err
}

func (a adapter) GetAll(kind ldstoretypes.DataKind) (all []ldstoretypes.KeyedSerializedItemDescriptor, _ error) {
	texts, err := a.direct.HGetAll(a.t.Context(), "p:"+kind.GetName()).Result()
	for key, text := range texts {
		all = append(all, ldstoretypes.KeyedSerializedItemDescriptor{Key: key, Item: storedItem{SerializedItem: []byte(text)}})
	}
	return all, err
}
