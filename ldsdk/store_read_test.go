package ldsdk_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
	"github.com/flagpipe/flagpipe/store"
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
		db, cache := filledBy(t, flag("a", 2, 2)), cacheOf(t, flag("a", 1, 1), flag("b", 1, 1))
		source := pipelinetest.NewScript("silent")
		c := start(t, db.behind(scripted(source, cache)))
		require.ErrorIs(t, c.err, ld.ErrInitializationTimeout)
		flags := c.GetFlagTracker().AddFlagChangeListener()
		time.Sleep(time.Minute)
		assert.Equal(t, "map[a:2]", db.contents())
		assert.Equal(t, []int{2, -1}, c.values("a", "b"), "it evaluates from the store")
		assert.Len(t, c.AllFlagsState(user).ToValuesMap(), 1)

		db.set(faults{down: true})
		assert.Equal(t, []int{1, 1}, c.values("a", "b"), "and from the cache while the store is down")
		db.set(faults{})
		time.Sleep(time.Second)
		assert.Equal(t, 2, c.value("a"))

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
				assert.Equal(t, "map[]", db.contents(), "it is not written")
			})
		})
	}
}

// relayed is all the data of a relay. Its overrides are laid over the server's items.
func relayed(confirmedAt time.Time, server []pipeline.Change, overrides ...pipeline.Change) pipeline.Result {
	snapshotOf := func(items []pipeline.Change) *store.Snapshot {
		return new(store.Snapshot).Apply(pipeline.ChangeSet{Intent: pipeline.Full, Changes: items})
	}
	served := snapshotOf(server).WithOverrides(snapshotOf(overrides))
	return pipeline.Result{
		Data:        &pipeline.ChangeSet{Intent: pipeline.Full, Changes: served.Diff(nil), Selector: pipeline.Selector{State: "s"}, Provenance: pipeline.Provenance{Digest: snapshotOf(server).Digest()}},
		ConfirmedAt: confirmedAt,
	}
}

// cutOff is the same from a relay that is cut off.
func cutOff(confirmedAt time.Time, server []pipeline.Change, overrides ...pipeline.Change) pipelinetest.Step {
	result := relayed(confirmedAt, server, overrides...)
	result.CutOff = errors.New("cut off")
	return pipelinetest.Send(result)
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
			return scripted(pipelinetest.NewScript("relay", cutOff(at, []pipeline.Change{a})), "")
		},
		"a backup": func(at time.Time, a pipeline.Change) *ldsdk.System { return backedUp(asOf(at, a)) },
	}
	for from, system := range systems {
		for name, data := range map[string]struct {
			afterStore           time.Duration
			version, value, want int
			starts               bool
		}{
			"older":                         {-time.Minute, 4, 4, 5, false},
			"from before a restore":         {-time.Minute, 6, 6, 5, false},
			"from before it was made again": {-time.Minute, 5, 1, 5, false},
			"the same, confirmed before":    {-time.Minute, 5, 5, 5, true},
			"newer":                         {time.Minute, 6, 6, 6, true},
			"restored since":                {time.Minute, 4, 4, 4, true},
		} {
			t.Run(from+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					db, confirmedAt := filledBy(t, flag("a", 5, 5)), time.Now().Add(data.afterStore)
					time.Sleep(time.Hour)
					c := start(t, db.behind(system(confirmedAt, flag("a", data.version, data.value))))
					assert.Equal(t, data.starts, c.err == nil)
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

func TestARelaysOverridesAreServedOverANewerStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, before, old := filledBy(t, flag("a", 2, 2), flag("b", 2, 2), flag("c", 2, 2)), time.Now().Add(-time.Hour), three()
		value, whole := store.FlagValue("a", []byte("100")), flag("b", 1, 200)
		relay := pipelinetest.NewScript("relay", cutOff(before, old, value, whole))
		c := start(t, db.behind(scripted(relay, "")))
		assert.Equal(t, []int{100, 2, 2}, c.values("a", "b", "c"), "a whole flag looks like the server's")
		relay.Add(cutOff(before, old, value))
		assert.Equal(t, []int{100, 2, 2}, c.settled().values("a", "b", "c"), "what a lifting uncovers is no override")

		relay.Add(cutOff(before, old))
		assert.Equal(t, []int{2, 2, 2}, c.settled().values("a", "b", "c"))
		relay.Add(cutOff(before, old, value, whole))
		assert.Equal(t, []int{100, 200, 2}, c.settled().values("a", "b", "c"))
		assert.Equal(t, 200, c.AllFlagsState(user).GetValue("b").IntValue())
		relay.Add(cutOff(before, old, whole))
		assert.Equal(t, []int{2, 200, 2}, c.settled().values("a", "b", "c"))
		relay.Add(cutOff(before, old))
		assert.Equal(t, []int{2, 2, 2}, c.settled().values("a", "b", "c"))
		assert.Zero(t, db.counted().writes)

		relay.Add(sending(pipeline.Full, flag("a", 3, 3)))
		assert.Equal(t, []int{3, -1, -1}, c.settled().values("a", "b", "c"))
		assert.Equal(t, "map[a:3]", db.contents())
	})
}

func TestARelaysOverrideHidesNoOlderFlagFromTheComparison(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, before := filledBy(t, flag("a", 2, 2), flag("b", 1, 1), flag("c", 1, 1)), time.Now().Add(-time.Hour)
		relay := pipelinetest.NewScript("relay", cutOff(before, three(), store.FlagValue("a", []byte("100"))))
		c := start(t, db.behind(scripted(relay, "")))
		assert.Equal(t, 100, c.value("a"))
		relay.Add(cutOff(before, three()))
		assert.Equal(t, 2, c.settled().value("a"))
	})
}

func TestALiftingByARelayThatIsCutOffReachesTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, confirmedAt := newDatabase(), time.Now()
		overridden := relayed(confirmedAt, three(), flag("a", 100, 100))
		relay := pipelinetest.NewScript("relay", pipelinetest.Send(overridden))
		c := ready(t, db.behind(scripted(relay, ""))).settled()
		require.Equal(t, "map[a:100 b:1 c:1]", db.contents())

		time.Sleep(time.Minute)
		relay.Add(cutOff(confirmedAt, three()))
		assert.Equal(t, 1, c.settled().value("a"))
		assert.Equal(t, "map[a:1 b:1 c:1]", db.contents())
	})
}

func TestARealRelaysOverrideIsServedOverANewerStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstream, overrides := serving(flag("a", 4, 4), flag("b", 4, 4)), serving(store.FlagValue("a", []byte("100")))
		quiet := slog.New(slog.DiscardHandler)
		flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{upstream}, Overrides: overrides, Logger: quiet})
		require.NoError(t, err)
		handler, err := relay.New(flags, relay.Config{SDKKeys: []string{sdkKey}, Logger: quiet})
		require.NoError(t, err)
		go func() { _ = flags.Run(t.Context()) }()
		go func() { _ = handler.Run(t.Context()) }()
		upstream.Add(fault)

		time.Sleep(time.Minute)
		db := filledBy(t, flag("a", 5, 5), flag("b", 5, 5))
		options := flagpipe.Options{StreamURL: testkit.PipeURL, PollURL: testkit.PipeURL, Client: testkit.ServeInMemory(t, handler)}
		c := start(t, db.behind(ldsdk.DataSystem(options)))
		assert.Equal(t, []int{100, 5}, c.values("a", "b"))

		overrides.Add(sending(pipeline.Full))
		time.Sleep(time.Second)
		assert.Equal(t, []int{5, 5}, c.values("a", "b"))

		upstream.Add(sending(pipeline.Full, flag("a", 6, 6), flag("b", 5, 5)))
		time.Sleep(time.Second)
		assert.Equal(t, []int{6, 5}, c.values("a", "b"))
		assert.Equal(t, "map[a:6 b:5]", db.contents())
	})
}
