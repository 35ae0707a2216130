package ldsdk_test

import (
	"testing"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// overridden gives the overrides in the options, and a Config that has none.
func overridden(source, overrides pipeline.Source) *ldsdk.System {
	return ldsdk.Custom(flagpipe.Options{Overrides: overrides}, func(flagpipe.Options) (flagpipe.Config, error) {
		return flagpipe.Config{Synchronizers: []pipeline.Source{source}}, nil
	})
}

func TestAnOverrideAndItsLiftingAreSeenWhateverTheVersions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, source, overrides := newDatabase(), serving(flag("a", 5, 5), requiring("child", 1, "a")), serving()
		c := ready(t, db.behind(overridden(source, overrides)))
		flags := c.GetFlagTracker().AddFlagChangeListener()
		db.counted()

		overrides.Add(sending(pipeline.Full, flag("a", 1, 100), flag("new", 999, 200)))
		assert.ElementsMatch(t, []string{"a", "child", "new"}, received(flags, flagKey))
		assert.Equal(t, []int{100, 200}, c.values("a", "new"))
		assert.Equal(t, 100, c.AllFlagsState(user).GetValue("a").IntValue())

		source.Add(sending(pipeline.Partial, flag("a", 6, 6)))
		assert.Empty(t, received(flags, flagKey))
		assert.Equal(t, 100, c.value("a"))
		assert.Equal(t, 1, db.counted().writes)

		db.empty()
		time.Sleep(time.Minute)
		assert.Equal(t, "map[a:6 child:1]", db.contents(), "the store gets the server's data")
		db.counted()

		overrides.Add(sending(pipeline.Full))
		assert.ElementsMatch(t, []string{"a", "child", "new"}, received(flags, flagKey))
		assert.Equal(t, []int{6, -1}, c.values("a", "new"))
		assert.Zero(t, db.counted().writes)
	})
}

func TestThePresetTakesOverrides(t *testing.T) {
	withServer(t, func(t *testing.T, _ *flagtest.Server, options flagpipe.Options) {
		options.Overrides = serving(flag("a", 1, 100))
		c := ready(t, ldsdk.DataSystem(options)).settled()
		assert.Equal(t, 100, c.value("a"))
		assert.Empty(t, c.logs.With("before client initialization"))
	})
}

func TestAnOverrideNeverStandsInForTheServersItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, overrides := serving(flag("a", 1, 1), unparsable("b"), flag("c", 1, 1)), serving(flag("a", 1, 100), flag("b", 1, 100))
		c := ready(t, overridden(source, overrides))
		assert.Equal(t, []int{100, 100, 1}, c.settled().values("a", "b", "c"))

		source.Add(sending(pipeline.Partial, unparsable("a"), flag("c", 2, 2)))
		overrides.Add(sending(pipeline.Partial, unparsable("b"), unparsable("c")))
		assert.Equal(t, []int{100, 100, 2}, c.settled().values("a", "b", "c"), "a broken override keeps the last good one, if any")

		overrides.Add(sending(pipeline.Full))
		assert.Equal(t, []int{1, -1, 2}, c.settled().values("a", "b", "c"))
	})
}

func TestOverridesAloneDoNotInitializeAClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := pipelinetest.NewScript("silent")
		system := overridden(source, serving(flag("a", 1, 100)))
		c := start(t, system)
		require.ErrorIs(t, c.err, ld.ErrInitializationTimeout)
		assert.False(t, c.Initialized())
		assert.Equal(t, -1, c.value("a"))
		assert.Equal(t, "503 not ready: initializing", probe(system.Readiness(0)))

		source.Add(sending(pipeline.Full, flag("a", 1, 1)))
		assert.Equal(t, 100, c.settled().value("a"))
	})
}

func TestOverridesAreLaidOverAPersistentStoresData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, overrides := filledBy(t, flag("a", 5, 5), flag("b", 5, 5)), serving()
		c := start(t, db.behind(overridden(pipelinetest.NewScript("silent"), overrides)))
		flags := c.GetFlagTracker().AddFlagChangeListener()
		heard := []string{"a", "new"}

		overrides.Add(sending(pipeline.Full, flag("a", 1, 100), flag("new", 1, 200)))
		assert.ElementsMatch(t, heard, received(flags, flagKey))
		assert.Equal(t, []int{100, 5, 200}, c.values("a", "b", "new"))
		all := c.AllFlagsState(user)
		assert.Len(t, all.ToValuesMap(), 3)
		assert.Equal(t, 100, all.GetValue("a").IntValue())

		overrides.Add(sending(pipeline.Full))
		assert.ElementsMatch(t, heard, received(flags, flagKey))
		assert.Equal(t, []int{5, 5, -1}, c.values("a", "b", "new"))
		assert.Zero(t, db.counted().writes)
	})
}
