package relay_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
)

func TestAStreamGetsADeltaOnlyIfItsClientWouldTakeIt(t *testing.T) {
	type step struct {
		do   func(*scripted)
		want string
	}
	change := func(want string, changes ...pipeline.Change) step {
		return step{func(s *scripted) { s.change(changes...) }, want}
	}
	override := func(want string, items ...pipeline.Change) step {
		return step{func(s *scripted) { s.override(items...) }, want}
	}
	raised := func(change string, by int) string { return fmt.Sprint(change, "@", 1<<30+by) }
	bare := func(version int, object string) pipeline.Change {
		return pipeline.Put(pipeline.KindFlag, "a", version, []byte(object))
	}
	for name, steps := range map[string][]step{
		"a rise":                     {change("put a@6", flag("a", 6, "y"))},
		"a new key":                  {change("put new@0", flag("new", 0, "y"))},
		"the same version":           {change("full", flag("a", 5, "y")), change("put a@6", flag("a", 6, "z"))},
		"a fall":                     {change("full", flag("a", 4, "y"))},
		"a deletion at a low number": {change("delete a@6", deletion("a", 1))},
		"a key left out of a full":   {{func(s *scripted) { s.replace(flag("b", 1, "x")) }, "delete a@6"}},
		"a return above the tombstone": {
			change("delete a@6", deletion("a", 6)), change("put a@7", flag("a", 7, "y"))},
		"a return at the tombstone": {
			change("delete a@6", deletion("a", 6)), change("full", flag("a", 6, "y"))},
		"a full transfer clears the tombstones": {
			change("delete a@6", deletion("a", 6)), change("full", flag("b", 1, "y")), change("put a@1", flag("a", 1, "y"))},
		"no room for a tombstone": {
			change(fmt.Sprint("put a@", math.MaxInt32), flag("a", math.MaxInt32, "y")), change("full", deletion("a", 1))},
		"an override": {
			override(raised("put a", 0), flag("a", 1, "forced")), change(raised("put a", 1), flag("a", 6, "y")), override("full")},
		"an override that equals the flag": {override(raised("put a", 0), flag("a", 5, "x")), override("full")},
		"an override of a key that comes later": {
			override(raised("put new", 0), flag("new", 1, "forced")), override("full"), change("put new@1", flag("new", 1, "y"))},
		"no version inside":       {change("full", bare(6, `{"key":"a"}`)), change("full", flag("a", 7, "y"))},
		"no rise inside":          {change("full", bare(9, `{"key":"a","version":5}`)), change("delete a@6", deletion("a", 10))},
		"a rise only inside":      {change("put a@6", bare(2, `{"key":"a","version":6}`))},
		"no key inside":           {change("full", bare(6, `{"version":6}`))},
		"a rise only outside":     {change("", bare(6, string(flag("a", 5, "x").Object)))},
		"more than history holds": {change("full", flag("a", 6, strings.Repeat("x", 4<<20)))},
		"segments come first and go last": {
			change("put s@1 put a@6", flag("a", 6, "y"), segment("s", 1)),
			change("put b@2 delete a@7 delete s@2", pipeline.Delete(pipeline.KindSegment, "s", 2), deletion("a", 7), flag("b", 2, "y"))},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startScripted(t, relay.Config{}, flag("a", 5, "x"), flag("b", 1, "x"))
				v1, v2 := s.tap("/all"), s.tap("/sdk/stream")
				v1.take()
				v2.take()
				for i, step := range steps {
					step.do(s)
					assert.Equal(t, step.want, v1.summary(t), "FDv1, step %d", i)
					assert.Equal(t, step.want, v2.summary(t), "FDv2, step %d", i)
				}
			})
		})
	}
}

func TestAResumedStreamsFirstNewKeyIsAFullTransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		stream := s.tap("/sdk/stream?basis=" + s.selector())
		assert.Equal(t, "none", stream.summary(t))
		s.change(flag("a", 2, "y"))
		assert.Equal(t, "put a@2", stream.summary(t))
		s.change(flag("first", 1, "x"))
		assert.Equal(t, "full", stream.summary(t))
		s.change(flag("second", 1, "x"))
		assert.Equal(t, "put second@1", stream.summary(t))
	})
}

func TestTombstonesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items := make([]pipeline.Change, 10_001)
		for i := range items {
			items[i] = segment(fmt.Sprint(i), 1)
		}
		s := startScripted(t, relay.Config{}, items...)
		s.replace(items[0], items[1])
		stream := s.tap("/all")
		stream.take()
		s.replace(items[0])
		assert.Equal(t, "delete 1@2", stream.summary(t))
		s.replace()
		assert.Equal(t, "full", stream.summary(t))
	})
}
