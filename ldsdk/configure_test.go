package ldsdk_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoreimpl"
	"github.com/launchdarkly/go-server-sdk/v7/testhelpers/ldtestdata"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
)

func TestAConfigThatAlreadyHasItsDataFailsAndSaysWhy(t *testing.T) {
	source := serving(flag("a", 1, 1))
	system := func() *ldsdk.System { return scripted(source, "") }
	replaced := system().Configure(ld.Config{})
	replaced.DataStore = ldcomponents.InMemoryDataStore()
	for _, test := range []struct {
		config ld.Config
		want   string
	}{
		{system().Configure(ld.Config{DataSource: ldtestdata.DataSource()}), "already has a DataSource"},
		{system().Configure(ld.Config{DataSource: ldtestdata.DataSource(), Offline: true}), "already has a DataSource"},
		{system().Configure(ld.Config{DataSystem: ldcomponents.DataSystem().Custom()}), "already has a DataSystem"},
		{newDatabase().behind(system()).Configure(ld.Config{DataStore: newDatabase().builder()}), "WithStore gave another"},
		{system().Configure(ld.Config{DataSource: ldcomponents.ExternalUpdatesOnly()}), "move its DataStore to WithStore with DataStoreModeRead"},
		{replaced, "DataStore was replaced"},
	} {
		c := makeClient(t, test.config, time.Minute)
		require.ErrorContains(t, c.err, test.want)
		assert.Nil(t, c.LDClient)
	}
	assert.Empty(t, source.Attempts())
}

func TestADataSourceSetAfterConfigureIsReported(t *testing.T) {
	config := scripted(serving(), "").Configure(ld.Config{})
	config.DataSource = ldtestdata.DataSource()
	assert.NotEmpty(t, makeClient(t, config, time.Minute).logs.With("DataSource was replaced after Configure"))
}

func TestTheConfigsDataStoreIsThePersistentOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		c := makeClient(t, scripted(serving(flag("a", 1, 1)), "").Configure(ld.Config{DataStore: db.builder()}), time.Second)
		assert.Equal(t, "map[a:1]", db.contents())
		assert.Equal(t, interfaces.DataSourceStateValid, c.status().State)

		c = makeClient(t, scripted(serving(), "").Configure(ld.Config{DataStore: ldcomponents.InMemoryDataStore()}), time.Second)
		assert.Empty(t, c.settled().logs.With("persistent store"), "the SDK's default is none")
	})
}

func TestOneConfigMakesSeveralClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		made := 0
		config := ldsdk.Custom(flagpipe.Options{}, func(flagpipe.Options) (flagpipe.Config, error) {
			made++
			return flagpipe.Config{Synchronizers: []pipeline.Source{serving(flag("a", 1, made))}}, nil
		}).Configure(ld.Config{})
		first, second := makeClient(t, config, time.Second), makeClient(t, config, time.Second)
		require.NoError(t, first.Close())
		assert.Equal(t, []int{1, 2}, []int{first.value("a"), second.value("a")})
		assert.Equal(t, []interfaces.DataSourceState{"OFF", "VALID"}, []interfaces.DataSourceState{first.status().State, second.status().State})
	})
}

// A spy keeps the store that the SDK builds.
type spy struct {
	subsystems.ComponentConfigurer[subsystems.DataStore]
	store subsystems.DataStore
}

func (s *spy) Build(sdk subsystems.ClientContext) (_ subsystems.DataStore, err error) {
	s.store, err = s.ComponentConfigurer.Build(sdk)
	return s.store, err
}

func storeOf(t *testing.T, source pipeline.Source) subsystems.DataStore {
	config := scripted(source, "").Configure(ld.Config{})
	s := &spy{ComponentConfigurer: config.DataStore}
	config.DataStore = s
	require.NoError(t, makeClient(t, config, time.Minute).err)
	return s.store
}

func TestParsedFlagsGoWhenTheirBytesDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := serving(flag("changed", 1, 1), flag("deleted", 1, 1), flag("kept", 1, 1))
		store := storeOf(t, source)
		parsed := map[string]weak.Pointer[ldmodel.FeatureFlag]{}
		for _, key := range []string{"changed", "deleted", "kept"} {
			item, err := store.Get(ldstoreimpl.Features(), key)
			require.NoError(t, err)
			parsed[key] = weak.Make(item.Item.(*ldmodel.FeatureFlag))
		}
		source.Add(sending(pipeline.Full, flag("changed", 2, 2), flag("kept", 1, 1)))
		synctest.Wait()
		runtime.GC()
		assert.Nil(t, parsed["changed"].Value())
		assert.Nil(t, parsed["deleted"].Value())
		assert.NotNil(t, parsed["kept"].Value())
	})
}

func TestAReadAllocatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := serving(flag("good", 1, 1), flag("bad", 1, 1))
		store := storeOf(t, source)
		source.Add(sending(pipeline.Partial, unparsable("bad")))
		synctest.Wait()
		for _, key := range []string{"good", "bad", "missing"} {
			assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = store.Get(ldstoreimpl.Features(), key) }), key)
		}
	})
}

func TestAllFlagsStateHasEveryFlag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := ready(t, scripted(serving(append(numbered(1000, atVersion(7)), segment("s", 1, "user"))...), ""))
		values := c.AllFlagsState(user).ToValuesMap()
		require.Len(t, values, 1000)
		for key, value := range values {
			require.Equal(t, 7, value.IntValue(), key)
		}
	})
}

// Readers race with the follower, on a key whose every other version does not parse.
func TestAnEvaluationNeverGoesBackOrBlank(t *testing.T) {
	const last = 3001
	source := serving(flag("a", 1, 1))
	system := scripted(source, "")
	c := ready(t, system)
	for seen, sent, deadline := 1, 1, time.Now().Add(time.Minute); seen < last; runtime.Gosched() {
		held, _ := system.Composite().Snapshot().Get(pipeline.KindFlag, "a")
		value := c.value("a")
		require.GreaterOrEqual(t, value, seen)
		if held.Version == sent {
			require.Equal(t, sent, value, "what the pipeline holds is evaluated at once")
			source.Add(sending(pipeline.Partial, unparsable("a")), sending(pipeline.Partial, flag("a", sent+3, sent+3)))
			sent += 3
		}
		seen = value
		require.True(t, time.Now().Before(deadline))
	}
}
