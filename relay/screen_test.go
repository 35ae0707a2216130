package relay_test

import (
	"net/http"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
)

// stamped gives the changes a payload's version, as real servers do.
func stamped(payloadVersion int, changes ...pipeline.Change) []pipeline.Change {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Version = payloadVersion
	}
	return changes
}

func TestItemsWithAPayloadsVersionGoOutAsPatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, stamped(40, flag("a", 1, "x"), flag("b", 7, "x"), flag("c", 2, "x"))...)
		streams := []*tap{s.tap("/all"), s.tap("/sdk/stream")}
		expect := func(want string) {
			t.Helper()
			for _, stream := range streams {
				assert.Equal(t, want, stream.summary(t))
			}
		}
		expect("full")
		s.change(stamped(41, flag("a", 2, "y"))...)
		expect("put a@2")
		s.change(stamped(42, deletion("c", 0))...)
		expect("delete c@3")
		s.replace(stamped(43, flag("a", 2, "y"), flag("b", 8, "y"))...)
		expect("put b@8")
		s.replace(stamped(44, flag("a", 2, "y"), flag("b", 8, "y"))...)
		expect("")

		held, _ := s.flags.Snapshot().Get(pipeline.KindFlag, "a")
		assert.Equal(t, 44, held.Version)
	})
}

func TestReplicasWithEqualFlagsAgreeWhateverThePayloadsVersions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		early := startScripted(t, relay.Config{}, stamped(40, flag("a", 1, "x"), segment("s", 1))...)
		early.change(stamped(41, flag("a", 2, "y"))...)
		late := startScripted(t, relay.Config{}, stamped(41, flag("a", 2, "y"), segment("s", 1))...)
		assert.Equal(t, early.get("/sdk/poll").Body.String(), late.get("/sdk/poll").Body.String())

		_, cached := restartFromCache(t, stamped(39, flag("a", 2, "y"), segment("s", 1))...)
		assert.Equal(t, "none", late.poll(cached))
	})
}

func idsOf(keys ...string) (ids []pipeline.ItemID) {
	for _, key := range keys {
		ids = append(ids, pipeline.ItemID{Kind: pipeline.KindFlag, Key: key})
	}
	return ids
}

func TestAFlagThatCannotBeParsedCostsNoOtherFlag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "good"), flag("b", 1, "x"))
		stream := s.tap("/sdk/stream")
		stream.take()
		s.change(unparsable("a", 2), unparsable("new", 1), flag("b", 2, "y"))
		assert.Equal(t, "put b@2", stream.summary(t))
		s.change(unparsable("a", 3))
		assert.Empty(t, stream.summary(t))

		for _, route := range []string{"/sdk/poll", "/sdk/latest-all", "/sdk/flags", "/sdk/flags/a"} {
			body := s.get(route).Body.String()
			assert.Contains(t, body, `["good"]`, route)
			assert.NotContains(t, body, `"rules":5`, route)
		}
		assert.Equal(t, http.StatusNotFound, s.get("/sdk/flags/new").Code)
		assert.Equal(t, idsOf("a", "new"), s.flags.Unparsable())
		assert.Len(t, s.logs.With("SDKs cannot parse it"), 1, "the pipeline logs those that have a last good version")

		s.change(flag("a", 4, "mended"), deletion("new", 2))
		assert.Equal(t, "put a@4", stream.summary(t))
		assert.Empty(t, s.flags.Unparsable())
	})
}

func TestTheLastGoodVersionIsTheUpstreamsAndNeverALiftedOverride(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "first"))
		s.override(flag("a", 9, "forced"))
		s.change(flag("a", 2, "hidden"))
		s.change(unparsable("a", 3))
		assert.Contains(t, s.get("/sdk/flags/a").Body.String(), "forced")

		s.override(unparsable("a", 10))
		assert.Contains(t, s.get("/sdk/flags/a").Body.String(), "forced", "an override has a last good version too")
		s.override()
		assert.Contains(t, s.get("/sdk/flags/a").Body.String(), "hidden")
		assert.Equal(t, idsOf("a"), s.flags.Unparsable())
	})
}

func TestTheCacheCanSupplyTheLastGoodVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := restartFromCache(t, flag("a", 1, "cached"))
		s.replace(unparsable("a", 2))
		assert.Contains(t, s.get("/sdk/flags/a").Body.String(), "cached")
	})
}

func TestReplicasWithDifferentLastGoodVersionsNameTheirDataDifferently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		older, saw := startScripted(t, relay.Config{}, flag("a", 3, "older")), startScripted(t, relay.Config{}, flag("a", 5, "good"))
		older.change(unparsable("a", 6))
		saw.change(unparsable("a", 6))
		assert.Equal(t, "full", saw.poll(older.selector()))
		assert.Equal(t, "503", older.poll(saw.selector()))
	})
}
