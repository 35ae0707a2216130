package relay_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/relay"
)

func TestAKnownSelectorGetsNoneOrADelta(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"), flag("b", 1, "x"))
		first := s.selector()
		assert.Equal(t, "none", s.poll(first))

		s.change(flag("a", 2, "y"))
		second := s.selector()
		s.change(flag("a", 3, "z"), deletion("b", 2))
		assert.Equal(t, "put a@3 delete b@2", s.poll(first))
		assert.Equal(t, "put a@3 delete b@2", s.tap("/sdk/stream?basis="+second).summary(t))

		third := s.selector()
		s.change(flag("new", 1, "x"))
		assert.Equal(t, "full", s.poll(third), "the client may have a tombstone from elsewhere")

		fourth := s.selector()
		s.change(flag("a", 3, "no rise"))
		s.change(flag("a", 4, "a rise"))
		assert.Equal(t, "full", s.poll(fourth))
	})
}

// The Node SDK has applied the transfer that its last event id names. The .NET SDK may not have.
func TestAClientWhoseLastEventIDIsAheadOfItsBasisMayHoldEither(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"), flag("b", 1, "x"))
		resume := func(basis, lastEventID string) string {
			return s.tap("/sdk/stream?basis="+basis, "Last-Event-ID", lastEventID).summary(t)
		}
		first := s.selector()
		s.change(flag("a", 2, "y"))
		second := s.selector()
		assert.Equal(t, "put a@2", resume(first, second))
		assert.Equal(t, "full", resume("", second))
		assert.Equal(t, "none", resume(second, second))
		s.change(flag("b", 2, "y"))
		assert.Equal(t, "put a@2 put b@2", resume(first, second))

		plain := s.selector()
		s.override(flag("a", 9, "forced"))
		overridden := s.selector()
		s.override()
		assert.Equal(t, "full", resume(plain, overridden))

		s.cutOff()
		assert.Equal(t, "full", resume(unknown(1), plain), "the newer of the two is known")
		assert.Equal(t, "503", s.poll(plain, "Last-Event-ID", unknown(1)))
	})
}

func TestReplicasThatDifferOnlyInOverridesTakeEachOthersClientsInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plain := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		forced := startScripted(t, relay.Config{})
		forced.override(flag("a", 1, "forced"))
		forced.replace(flag("a", 1, "x"))
		plain.cutOff()
		forced.cutOff()
		assert.Equal(t, "full", forced.poll(plain.selector()))
		assert.Equal(t, "full", plain.poll(forced.selector()))

		forced.change(flag("a", 2, "hidden by the override"))
		assert.Equal(t, "503", plain.poll(forced.selector()))
	})
}

func TestTheHistoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		first := s.selector()
		for version := 2; version <= 1000; version++ {
			s.change(flag("a", version, "x"))
		}
		assert.Equal(t, "put a@1000", s.poll(first))
		s.change(flag("a", 1001, "x"))
		assert.Equal(t, "full", s.poll(first), "it is forgotten")

		recent, large := s.selector(), strings.Repeat("x", 3<<20)
		s.change(flag("a", 1002, large))
		assert.Equal(t, "put a@1002", s.poll(recent))
		s.change(flag("a", 1003, large))
		assert.Equal(t, "full", s.poll(recent))
	})
}
