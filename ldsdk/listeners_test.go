package ldsdk_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/store"
)

// requiring is a flag with a prerequisite.
func requiring(key string, version int, prerequisite string) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, version, fmt.Appendf(nil,
		`{"key":%q,"version":%d,"prerequisites":[{"key":%q,"variation":0}],"variations":[0],"offVariation":0}`, key, version, prerequisite))
}

// matching is a flag that is 1 in a segment and 0 outside it, or a segment that includes another.
func matching(kind pipeline.Kind, key, segment string) pipeline.Change {
	return pipeline.Put(kind, key, 1, fmt.Appendf(nil, `{"key":%q,"version":1,"on":true,"variations":[0,1],"fallthrough":{"variation":0},
		"rules":[{"variation":1,"clauses":[{"op":"segmentMatch","values":[%q]}]}]}`, key, segment))
}

func segment(key string, version int, member string) pipeline.Change {
	return pipeline.Put(pipeline.KindSegment, key, version, fmt.Appendf(nil, `{"key":%q,"version":%d,"included":[%q]}`, key, version, member))
}

func TestListenersHearOfAVersionThatDidNotRise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := serving(flag("a", 5, 5), flag("b", 5, 5), flag("c", 5, 5), flag("d", 5, 5))
		c := ready(t, scripted(source, ""))
		flags := c.GetFlagTracker().AddFlagChangeListener()
		source.Add(sending(pipeline.Full, flag("a", 1, 1), flag("b", 5, 2), flag("c", 5, 5)))
		assert.ElementsMatch(t, []string{"a", "b", "d"}, received(flags, flagKey))
		assert.Equal(t, []int{1, 2, 5, -1}, c.values("a", "b", "c", "d"))
	})
}

func TestListenersHearOnceOfEachDependantThatWasNeverRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := serving(
			flag("base", 1, 1), requiring("child", 1, "base"), requiring("grandchild", 1, "child"), flag("apart", 1, 1),
			segment("inner", 1, "nobody"), matching(pipeline.KindSegment, "outer", "inner"), matching(pipeline.KindFlag, "member", "outer"),
			requiring("hen", 1, "egg"), requiring("egg", 1, "hen"), requiring("orphan", 1, "late"))
		c := ready(t, scripted(source, ""))
		flags := c.GetFlagTracker().AddFlagChangeListener()
		for _, step := range []struct {
			changes []pipeline.Change
			want    []string
		}{
			{[]pipeline.Change{flag("base", 2, 2)}, []string{"base", "child", "grandchild"}},
			{[]pipeline.Change{segment("inner", 2, "user")}, []string{"member"}},
			{[]pipeline.Change{requiring("hen", 2, "egg")}, []string{"hen", "egg"}},
			{[]pipeline.Change{flag("late", 1, 1)}, []string{"late", "orphan"}},
			{[]pipeline.Change{flag("base", 3, 3), requiring("child", 2, "apart")}, []string{"base", "child", "grandchild"}},
			{[]pipeline.Change{flag("base", 4, 4)}, []string{"base"}},
			{[]pipeline.Change{unparsable("child")}, nil},
			{[]pipeline.Change{deleted("apart")}, []string{"apart", "child", "grandchild"}},
			{[]pipeline.Change{pipeline.Put("widget", "base", 1, []byte("[]"))}, nil},
		} {
			source.Add(sending(pipeline.Partial, step.changes...))
			assert.ElementsMatch(t, step.want, received(flags, flagKey), step.changes[0].Key)
		}
		assert.Equal(t, 1, c.value("member"))
	})
}

func TestAListenerAddedBeforeTheFirstDataHearsOfEveryFlag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := pipelinetest.NewScript("source")
		c := makeClient(t, scripted(source, "").Configure(ld.Config{}), 0)
		flags := c.GetFlagTracker().AddFlagChangeListener()
		values := c.GetFlagTracker().AddFlagValueChangeListener("a", user, ldvalue.Int(-1))
		assert.False(t, c.settled().Initialized())

		source.Add(sending(pipeline.Full, flag("a", 1, 7), flag("b", 1, 1), unparsable("c"), segment("s", 1, "user")))
		assert.ElementsMatch(t, []string{"a", "b"}, received(flags, flagKey))
		assert.Equal(t, []string{"-1 7"}, received(values, func(e interfaces.FlagValueChangeEvent) string {
			return fmt.Sprint(e.OldValue, " ", e.NewValue)
		}))
	})
}

func TestUnreadListenersHoldUpNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const last = 200
		db, source := newDatabase(), serving(flag("a", 1, 1), flag("b", 1, 1))
		c := ready(t, db.behind(scripted(source, "")))
		flags := c.GetFlagTracker().AddFlagChangeListener()
		for version := 2; version < last; version++ {
			source.Add(sending(pipeline.Partial, flag("a", version, version)))
			require.Equal(t, version, c.settled().value("a"))
		}
		source.Add(pipelinetest.Send(pipeline.Result{Err: errors.New("a fault")}))
		assert.Equal(t, interfaces.DataSourceStateInterrupted, c.settled().status().State)

		states := c.GetDataSourceStatusProvider().AddStatusListener()
		for range 100 {
			source.Add(sending(pipeline.None), pipelinetest.Send(pipeline.Result{Err: errors.New("a fault")}))
			synctest.Wait()
		}
		source.Add(sending(pipeline.Partial, flag("b", last, last)))
		assert.Equal(t, last, c.settled().value("b"))
		assert.Equal(t, "map[a:199 b:200]", db.contents())

		assert.Contains(t, received(flags, flagKey), "b", "a listener that is read again hears of what it missed")
		heard := received(states, stateName)
		assert.Equal(t, "VALID", heard[len(heard)-1])
	})
}

func TestAnUnreadListenerKeepsNoOldLoadsAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := serving(flag("a", 1, 1))
		system := scripted(source, "")
		c := ready(t, system)
		flags := c.GetFlagTracker().AddFlagChangeListener()
		var loads []weak.Pointer[store.Snapshot]
		for version := range 20 {
			source.Add(sending(pipeline.Full, numbered(1200, atVersion(version+1))...))
			synctest.Wait()
			loads = append(loads, weak.Make(system.Composite().Snapshot()))
		}
		runtime.GC()
		alive := slices.DeleteFunc(loads, func(load weak.Pointer[store.Snapshot]) bool { return load.Value() == nil })
		assert.LessOrEqual(t, len(alive), 3)
		assert.GreaterOrEqual(t, len(received(flags, flagKey)), 2*1200, "it still hears of the first load and the last")
	})
}

func TestCloseStopsThePipelineBeforeItWaitsForAListener(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, source := newDatabase(), serving(flag("a", 1, 1))
		c := ready(t, db.behind(scripted(source, "")))
		flags := c.GetFlagTracker().AddFlagChangeListener()
		source.Add(sending(pipeline.Partial, numbered(50, atVersion(1))...))
		synctest.Wait()

		closed := make(chan error)
		go func() { closed <- c.Close() }()
		time.Sleep(time.Millisecond)
		assert.NotZero(t, source.Attempts()[0].Ended)
		assert.Equal(t, 1, db.counted().closes)

		heard := 0
		for range flags {
			heard++
		}
		assert.Less(t, heard, 50)
		assert.NoError(t, <-closed)
	})
}
