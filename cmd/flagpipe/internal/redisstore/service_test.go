package redisstore_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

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
	"github.com/flagpipe/flagpipe/store"
)

func TestAServiceThatReadsRedisGetsAnOverrideAtOnceAndKnowsItForOne(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 5, "on"), flag("gone", 1, "x"))
		r.change(pipeline.Delete(pipeline.KindFlag, "gone", 2))
		service := w.startService(subsystems.DataStoreModeRead)
		assert.Equal(t, map[string]string{"f": "on"}, valuesIn(service.Snapshot()))

		r.override(flag("f", 1, "killed"), flag("added", 1, "x"), flag("gone", 1, "back"))
		assert.Equal(t, map[string]string{"f": "killed", "added": "x", "gone": "back"}, valuesIn(service.Snapshot()))
		assert.Len(t, service.Status().Overrides.Items, 3)
		r.change(flag("f", 6, "hidden"))
		assert.Equal(t, map[string]string{"f": "hidden"}, valuesIn(service.Snapshot().WithoutOverrides()))

		r.override()
		assert.Equal(t, map[string]string{"f": "hidden"}, valuesIn(service.Snapshot()))
		assert.Empty(t, service.Status().Overrides.Items)
		assert.False(t, w.direct.HExists(t.Context(), "p:features", "$flagpipe-over-f").Val())
	})
}

func TestAnOverrideInRedisReachesAServiceWhoseOwnFlagsAreNewer(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 5, "on"), flag("g", 1, "old"))
		r.cutOff()
		pass(5 * time.Minute)
		newer := full(flag("f", 5, "on"), flag("g", 2, "new"))
		newer.ConfirmedAt, newer.CutOff = time.Now(), errors.New("cut off")
		service := w.startService(subsystems.DataStoreModeRead, newer)

		r.override(flag("f", 1, "killed"))
		assert.Equal(t, map[string]string{"f": "killed", "g": "new"}, valuesIn(service.Snapshot()))
		r.override()
		assert.Equal(t, map[string]string{"f": "on", "g": "new"}, valuesIn(service.Snapshot()))
	})
}

func TestAServiceThatIsValidTakesNoOverrideFromRedis(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		w.start(flag("f", 5, "on")).override(flag("f", 1, "killed"))
		live := full(flag("f", 5, "on"))
		live.ConfirmedAt = time.Now()
		service := w.startService(subsystems.DataStoreModeRead, live)
		assert.Equal(t, map[string]string{"f": "on"}, valuesIn(service.Snapshot()))
	})
}

func TestAServiceThatRewritesRedisLiftsNoOverride(t *testing.T) {
	play(t, func(t *testing.T, w *world) {
		r := w.start(flag("f", 5, "on"), flag("g", 5, "x"))
		r.override(flag("f", 1, "killed"))
		r.stop()
		pass(2 * time.Minute)
		service := w.startService(subsystems.DataStoreModeReadWrite, full(flag("f", 5, "on"), flag("g", 4, "restored")))
		confirmFor := func(minutes int) {
			for range minutes {
				pass(time.Minute)
				send(service.upstream, pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.None}})
			}
		}
		confirmFor(15)
		assert.Equal(t, []string{"killed", "restored"}, []string{w.read("f"), w.read("g")})

		send(service.upstream, full(flag("f", 6, "changed"), flag("g", 4, "restored")))
		confirmFor(2)
		assert.Equal(t, "changed", w.read("f"))
	})
}

func full(items ...pipeline.Change) pipeline.Result {
	return pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: items}}
}

func valuesIn(data *store.Snapshot) map[string]string {
	values := map[string]string{}
	for item := range data.All() {
		values[item.Key] = valueIn(item.Object)
	}
	return values
}

type service struct {
	*flagpipe.Composite
	upstream *pipelinetest.Script
}

// startService starts a client of package ldsdk over Redis, whose upstream sends these results.
func (w *world) startService(mode subsystems.DataStoreMode, results ...pipeline.Result) service {
	upstream := pipelinetest.NewScript("upstream")
	for _, result := range results {
		upstream.Add(pipelinetest.Send(result))
	}
	system := ldsdk.Custom(flagpipe.Options{Logger: slog.New(slog.DiscardHandler)}, func(flagpipe.Options) (flagpipe.Config, error) {
		return flagpipe.Config{Synchronizers: []pipeline.Source{upstream}}, nil
	}).WithStore(ldcomponents.PersistentDataStore(adapter{w}).NoCaching(), mode)
	config := ld.Config{Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging()}
	client, err := ld.MakeCustomClient("", system.Configure(config), 0)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { assert.NoError(w.t, client.Close()) })
	pass(5 * time.Second)
	return service{system.Composite(), upstream}
}

// An adapter is what an SDK has for Redis.
type adapter struct{ *world }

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

func (a adapter) Upsert(kind ldstoretypes.DataKind, key string, item storedItem) (bool, error) {
	return a.upsertIn("p:"+kind.GetName(), pipeline.Put("", key, item.Version, item.SerializedItem)), nil
}

func (a adapter) Init(all []ldstoretypes.SerializedCollection) error {
	ctx, pipe := a.t.Context(), a.direct.TxPipeline()
	for _, collection := range all {
		hash := "p:" + collection.Kind.GetName()
		pipe.Del(ctx, hash)
		for _, item := range collection.Items {
			pipe.HSet(ctx, hash, item.Key, item.Item.SerializedItem)
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}
