package ldsdk_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// filledBy returns a store as a fleet that had these items left it.
func filledBy(t *testing.T, items ...pipeline.Change) *database {
	db := newDatabase()
	c, _ := pod(t, db, items...)
	require.NoError(t, c.Close())
	db.counted()
	return db
}

func TestAStaleCacheNeverOverwritesAPersistentStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := cacheOf(t, flag("a", 1, 1), flag("b", 1, 1))
		time.Sleep(time.Hour)
		db := filledBy(t, flag("a", 2, 2))
		source := pipelinetest.NewScript("silent")
		c := makeClient(t, db.behind(scripted(source, cache)).Configure(ld.Config{}), 0)
		assert.Equal(t, []int{2, -1}, c.values("a", "b"), "its first evaluation waits for the store")
		time.Sleep(time.Minute)
		flags := c.GetFlagTracker().AddFlagChangeListener()
		assert.Equal(t, "map[a:2]", db.contents())
		assert.Len(t, c.AllFlagsState(user).ToValuesMap(), 1)

		source.Add(sending(pipeline.Full, flag("a", 3, 3), flag("b", 1, 1)))
		assert.Equal(t, "map[a:3 b:1]", db.contents())
		assert.ElementsMatch(t, []string{"a", "b"}, received(flags, flagKey))
		db.counted()
		assert.Equal(t, 3, c.value("a"))
		assert.Zero(t, db.counted().gets)
	})
}

func TestTheCacheIsServedIfTheStoreHasNothingToOffer(t *testing.T) {
	for name, fault := range map[string]faults{"empty": {}, "down": {down: true}, "hung": {latency: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db, cache := newDatabase(), cacheOf(t, flag("a", 1, 1))
				db.set(fault)
				c := ready(t, db.behind(scripted(pipelinetest.NewScript("silent"), cache)))
				assert.Equal(t, 1, c.value("a"))
				time.Sleep(time.Hour)
				assert.Equal(t, interfaces.DataSourceStateInitializing, c.status().State)
				assert.Equal(t, name == "down", db.contents() == "map[]", "an empty store is filled from it")
				db.set(faults{})
				time.Sleep(time.Minute)
			})
		})
	}
}

// cutOff is all the data of a relay that is cut off.
func cutOff(confirmedAt time.Time, items ...pipeline.Change) pipelinetest.Step {
	set := &pipeline.ChangeSet{Intent: pipeline.Full, Changes: items, Selector: pipeline.Selector{State: "s"}}
	return pipelinetest.Send(pipeline.Result{Data: set, ConfirmedAt: confirmedAt, CutOff: errors.New("cut off")})
}

// backedUp returns a system whose only data is a backup's.
func backedUp(backup pipelinetest.Step) *ldsdk.System {
	down := pipeline.NewSource("down", func(context.Context, pipeline.Request, chan<- pipeline.Result) error { return errors.New("down") })
	return ldsdk.Custom(flagpipe.Options{}, func(flagpipe.Options) (flagpipe.Config, error) {
		return flagpipe.Config{Synchronizers: []pipeline.Source{down}, Backups: []pipeline.Source{pipelinetest.NewScript("backup", backup)}}, nil
	})
}

func TestAClientLeavesTheStoreOnlyForDataThatIsNoOlder(t *testing.T) {
	systems := map[string]func(time.Time, pipeline.Change) *ldsdk.System{
		"a healthy relay": func(at time.Time, a pipeline.Change) *ldsdk.System {
			return scripted(pipelinetest.NewScript("relay", asOf(at, a)), "")
		},
		"a relay that is cut off": func(at time.Time, a pipeline.Change) *ldsdk.System {
			return scripted(pipelinetest.NewScript("relay", cutOff(at, a)), "")
		},
		"a backup": func(at time.Time, a pipeline.Change) *ldsdk.System { return backedUp(asOf(at, a)) },
	}
	for from, system := range systems {
		for name, data := range map[string]struct {
			afterStore           time.Duration
			version, value, want int
		}{
			"older":                         {-2 * time.Minute, 4, 4, 5},
			"from before a restore":         {-2 * time.Minute, 6, 6, 5},
			"from before it was made again": {-2 * time.Minute, 5, 1, 5},
			"the same, confirmed before":    {-2 * time.Minute, 5, 5, 5},
			"newer":                         {2 * time.Minute, 6, 6, 6},
			"restored since":                {2 * time.Minute, 4, 4, 4},
		} {
			t.Run(from+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					db, confirmedAt := filledBy(t, flag("a", 5, 5)), time.Now().Add(data.afterStore)
					time.Sleep(time.Hour)
					c := ready(t, db.behind(system(confirmedAt, flag("a", data.version, data.value))))
					assert.Equal(t, data.want, c.value("a"))
					time.Sleep(time.Minute)
					assert.Equal(t, data.want, c.value("a"))
					if from != "a healthy relay" {
						assert.Zero(t, db.counted().writes, "only Valid data is written")
					}
				})
			})
		}
	}
}

func TestACacheThatIsNewerThanTheStoreIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := filledBy(t, flag("a", 1, 1))
		time.Sleep(time.Minute)
		cache := cacheOf(t, flag("a", 2, 2))
		time.Sleep(time.Minute)
		c := ready(t, db.behind(scripted(pipelinetest.NewScript("silent"), cache)))
		assert.Equal(t, 2, c.value("a"))
	})
}

// inOutage starts a pod whose source never answers.
func inOutage(t *testing.T, db *database, cache string) client {
	return start(t, db.behind(scripted(pipelinetest.NewScript("silent"), cache)))
}

func TestAStoreThatIsAwayAtTheStartIsReadWhenItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := cacheOf(t, flag("a", 1, 1))
		time.Sleep(time.Hour)
		db := filledBy(t, flag("a", 2, 2))
		db.set(faults{down: true})
		c := inOutage(t, db, cache)
		time.Sleep(5 * time.Second)
		require.Equal(t, 1, c.value("a"))

		db.set(faults{})
		time.Sleep(time.Second)
		assert.Equal(t, 2, c.value("a"))
		assert.NoError(t, c.storeError())
	})
}

func TestAPodKeepsWhatItHasReadFromAStoreThatFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := cacheOf(t, flag("a", 1, 1))
		time.Sleep(time.Hour)
		db := filledBy(t, flag("a", 2, 2))
		c := inOutage(t, db, cache)
		require.Equal(t, 2, c.value("a"))
		db.set(faults{down: true})
		time.Sleep(time.Minute)
		assert.Equal(t, []int{2, 2}, c.values("a", "a"))
	})
}

func TestAHealthyRelayBeatsAnotherSDKsOlderVersionAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, began := newDatabase(), time.Now()
		db.rewriteAsAnotherSDK(map[string]int{"a": 1})
		c := start(t, db.behind(scripted(pipelinetest.NewScript("relay", asOf(began.Add(-2*time.Minute), flag("a", 2, 2))), "")))
		assert.Equal(t, 2, c.value("a"))
		assert.Zero(t, time.Since(began))
		assert.Equal(t, "map[a:2]", db.contents())
	})
}

func TestAHealthyStartDoesNotWaitForTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, hold, began := newDatabase(), make(chan struct{}), time.Now()
		defer close(hold)
		db.set(faults{holdCalls: hold})
		assert.Equal(t, 1, ready(t, db.behind(scripted(serving(flag("a", 1, 1)), ""))).value("a"))
		assert.Zero(t, time.Since(began))
	})
}

func TestAPodFollowsItsStoreCheaplyUntilItIsValid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, source := newDatabase(), pipelinetest.NewScript("silent")
		_, writer := pod(t, db, three()...)
		c := ready(t, scripted(source, "").WithStore(db.builder(), subsystems.DataStoreModeRead))
		for _, change := range []pipeline.Change{flag("a", 2, 2), deleted("b"), flag("a", 1, 1)} {
			writer.Add(sending(pipeline.Partial, change))
			time.Sleep(2 * time.Second)
			assert.Equal(t, max(change.Version, 0), max(c.value(change.Key), 0))
			time.Sleep(2 * time.Minute)
		}
		db.counted()
		time.Sleep(5 * time.Minute)
		assert.Equal(t, 2*10, db.counted().scans, "both kinds, twice a minute")

		db.put("a", 7) // as another SDK does, with no mark
		time.Sleep(31 * time.Second)
		assert.Equal(t, 7, c.value("a"))
		db.put("c", 0)
		time.Sleep(31 * time.Second)
		assert.Equal(t, -1, c.value("c"))

		source.Add(sending(pipeline.Full, flag("a", 8, 8)), fault)
		db.counted()
		time.Sleep(time.Hour)
		assert.Zero(t, db.counted().scans)
	})
}

func TestAPodWhoseKeyIsRefusedServesItsStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused := pipeline.NewSource("refused", func(context.Context, pipeline.Request, chan<- pipeline.Result) error {
			return pipeline.Terminal(errors.New("401"))
		})
		db := newDatabase()
		early := start(t, db.behind(scripted(refused, "")))
		require.ErrorIs(t, early.err, ld.ErrInitializationFailed)

		pod(t, db, flag("a", 1, 1))
		assert.Equal(t, 1, ready(t, db.behind(scripted(refused, ""))).value("a"))
		time.Sleep(2 * time.Second)
		assert.Equal(t, 1, early.value("a"))
	})
}

// in is the server's own word for an environment.
func in(environment string, items ...pipeline.Change) *pipelinetest.Script {
	set := &pipeline.ChangeSet{Intent: pipeline.Full, Changes: items, Selector: pipeline.Selector{State: "s"}}
	return pipelinetest.NewScript(environment, pipelinetest.Send(pipeline.Result{Data: set, EnvironmentID: environment}))
}

func TestAStoreOfAnotherEnvironmentIsNeitherTakenNorOverwritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const refusal = `"production" is offered, and "staging" is held`
		db, cache := newDatabase(), filepath.Join(t.TempDir(), "flags.cache")
		require.NoError(t, ready(t, scripted(in("production", flag("a", 1, 1)), cache)).Close())
		time.Sleep(time.Hour)
		require.NoError(t, ready(t, db.behind(scripted(in("staging", flag("a", 2, 2)), ""))).Close())

		restarted := inOutage(t, db, cache)
		assert.Equal(t, 1, restarted.value("a"))
		require.ErrorContains(t, restarted.storeError(), refusal)

		time.Sleep(time.Hour)
		c := ready(t, db.behind(scripted(in("production", flag("a", 3, 3)), "")))
		db.counted()
		time.Sleep(time.Hour)
		require.ErrorContains(t, c.storeError(), refusal)
		assert.Equal(t, "map[a:2]", db.contents())
		require.NoError(t, restarted.Close())

		db.empty()
		time.Sleep(time.Minute)
		assert.Equal(t, "map[a:3]", db.contents())
		assert.NoError(t, c.storeError())
	})
}
