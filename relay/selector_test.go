package relay_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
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

func TestTheLastEventIDCountsBeforeTheBasis(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		plain := s.selector()
		s.override(flag("a", 2, "forced"))
		overridden := s.selector()
		assert.Equal(t, "none", s.tap("/sdk/stream?basis="+plain, "Last-Event-ID", overridden).summary(t))
		s.override()
		assert.Equal(t, "full", s.tap("/sdk/stream?basis="+plain, "Last-Event-ID", overridden).summary(t))
	})
}

func TestAnUnknownSelectorIsRefusedWhileTheRelayIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ahead := startScripted(t, relay.Config{}, flag("a", 3, "z")).selector()
		s := startScripted(t, relay.Config{}, flag("a", 2, "x"))
		older := s.selector()
		s.change(flag("a", 2, "y"))
		assert.Equal(t, "full", s.poll(ahead))

		s.cutOff()
		assert.Equal(t, "503", s.poll(ahead))
		stream := s.tap("/sdk/stream?basis=" + ahead)
		assert.Equal(t, http.StatusServiceUnavailable, stream.status)
		assert.Equal(t, "1", stream.header.Get("Retry-After"))
		assert.Equal(t, "age=0 cut-off", stream.header.Get("X-Flagpipe-Freshness"))
		assert.Equal(t, relay.Refusals{UnknownSelector: 2}, s.Stats().Refusals)
		assert.Equal(t, "full", s.poll(""))
		assert.Equal(t, "full", s.poll(older))
		assert.Equal(t, "none", s.poll(s.selector()))

		s.confirm()
		assert.Equal(t, "full", s.poll(ahead))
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
		assert.Equal(t, "full", s.poll(first))
		s.cutOff()
		assert.Equal(t, "503", s.poll(first))

		recent, large := s.selector(), strings.Repeat("x", 3<<20)
		s.change(flag("a", 1002, large))
		assert.Equal(t, "put a@1002", s.poll(recent))
		s.change(flag("a", 1003, large))
		assert.Equal(t, "full", s.poll(recent))
	})
}

func TestAReplicaWhoseUpstreamHasDiedInSilenceRollsNobodyBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ahead := startScripted(t, relay.Config{}, flag("a", 3, "killed")).selector()
		s := startScripted(t, relay.Config{}, flag("a", 2, "on"))
		time.Sleep(time.Minute)
		assert.Equal(t, "full", s.poll("from-another-kind-of-server"))
		assert.Len(t, s.upstream.Attempts(), 1)

		assert.Equal(t, "503", s.poll(ahead))
		assert.Equal(t, "503", s.poll(ahead))
		assert.Len(t, s.upstream.Attempts(), 2, "it has reconnected, once")

		s.change(flag("a", 3, "killed"))
		assert.Equal(t, "none", s.poll(ahead))
	})
}

func TestAReplicaThatIsCurrentTakesAnUnknownSelectorAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		behind := startScripted(t, relay.Config{}, flag("a", 1, "old")).selector()
		s := startScripted(t, relay.Config{}, flag("a", 2, "new"))
		time.Sleep(time.Minute)
		time.AfterFunc(time.Millisecond, func() {
			s.upstream.Add(pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.None}}))
		})
		assert.Equal(t, "full", s.poll(behind))
		time.Sleep(time.Minute)
		assert.Equal(t, "full", s.poll(behind))
		assert.Len(t, s.upstream.Attempts(), 2)
	})
}
