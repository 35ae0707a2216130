package relay_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
)

// unknown returns a selector of a relay's form that no relay has had.
func unknown(n int) string { return fmt.Sprintf("%032x", n) }

func (s *scripted) confirmLater() {
	pass(time.Second)
	s.confirm()
}

func TestAClientThatMayBeAheadWaitsUntilTheUpstreamNextVouches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ahead := startScripted(t, relay.Config{}, flag("a", 3, "killed")).flags.Snapshot().Digest() // as a relay of an earlier release names it
		s := startScripted(t, relay.Config{}, flag("a", 2, "on"))
		pass(time.Second)
		stream := s.tap("/sdk/stream?basis=" + ahead)
		assert.Equal(t, http.StatusServiceUnavailable, stream.status)
		assert.Equal(t, "1", stream.header.Get("Retry-After"))
		assert.Contains(t, stream.header.Get(freshnessHeader), "age=1000 cut-off")
		pass(time.Minute)
		assert.Equal(t, "503", s.poll(ahead))
		assert.Equal(t, "503", s.poll(unknown(1)))
		assert.Equal(t, relay.Refusals{UnknownSelector: 3}, s.Stats().Refusals)

		s.confirmLater()
		s.cutOff()
		assert.Equal(t, "full", s.poll(unknown(1)))
		assert.Equal(t, "503", s.poll(unknown(2)), "it came after the confirmation")
		s.change(flag("a", 3, "killed"))
		assert.Equal(t, "none", s.poll(ahead))
	})
}

func TestClientsCannotCostTheRelayItsUpstreamStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		for i := range 100 {
			pass(10 * time.Second)
			s.poll(unknown(i))
		}
		assert.Len(t, s.upstream.Attempts(), 1)
	})
}

func TestAClientThatIsBehindIsServedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 2, "x"))
		older := s.selector()
		s.change(flag("a", 2, "y"))
		s.cutOff()
		assert.Equal(t, "full", s.poll(""))
		assert.Equal(t, "full", s.poll(older))
		assert.Equal(t, "full", s.poll(unknown(1)+"."+older), "with another replica's overrides")
		assert.Equal(t, "none", s.poll(s.selector()))
	})
}

// restartFromCache returns a replica that has read a cache of these items, and is not Ready.
func restartFromCache(t *testing.T, items ...pipeline.Change) (restarted *scripted, cachedSelector string) {
	upstream := flagpipe.Config{Cache: flagpipe.Cache{Path: filepath.Join(t.TempDir(), "flags.cache")}, ReadyGrace: time.Minute}
	first := startScriptedWith(t, upstream, relay.Config{})
	first.replace(items...)
	cachedSelector = first.selector()
	first.stop()
	restarted = startScriptedWith(t, upstream, relay.Config{})
	require.Equal(t, len(items), restarted.flags.Snapshot().Len())
	require.False(t, restarted.Stats().Ready)
	return restarted, cachedSelector
}

func TestAClientThatHasTheCachesDataIsServedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, cached := restartFromCache(t, flag("a", 1, "x"))
		s.replace(flag("a", 2, "y"))
		pass(time.Minute)
		assert.Equal(t, "put a@2", s.poll(cached))
	})
}

func TestAnotherServersSelectorIsRefusedOnlyWhileTheRelayIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		assert.Equal(t, "full", s.poll("(p:abc:7)"))
		s.cutOff()
		assert.Equal(t, "503", s.poll("(p:abc:7)"))
	})
}

func TestAFlagpipeClientIsNeverRefusedForItsSelector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, at := startScripted(t, relay.Config{}, flag("a", 1, "x")), time.Now()
		pass(time.Minute)
		s.cutOff()
		poll := func(basis string, confirmedAt time.Time) string {
			report := freshness.Report{Provenance: pipeline.Provenance{ConfirmedAt: confirmedAt}}
			return s.poll(basis, freshnessHeader, report.String())
		}
		later := at.Add(time.Microsecond)
		assert.Equal(t, "full", poll(unknown(1), later), "32 hexadecimal digits may be an S3 ETag")
		assert.Equal(t, "full", poll(unknown(1), at.Add(-time.Microsecond)))
		assert.Equal(t, "full", poll(unknown(1), time.Time{}))
		assert.Equal(t, "full", poll("(p:abc:7)", later))
		assert.Equal(t, "none", poll(s.selector(), later))
	})
}

func TestAFloodOfSelectorsStarvesNoClientAndAdmitsNoneEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, junk := startScripted(t, relay.Config{}, flag("a", 1, "x")), 1000
		flood := func() {
			for range 21_000 {
				junk++
				require.Equal(t, "503", s.poll(unknown(junk)))
			}
		}
		assert.Equal(t, "503", s.poll(unknown(1)))
		flood()
		assert.Equal(t, "503", s.poll(unknown(2)))
		s.confirmLater()
		assert.Equal(t, "full", s.poll(unknown(2)), "it came after the flood")
		flood()
		assert.Equal(t, "full", s.poll(unknown(1)), "it came before the flood")

		pass(2 * time.Minute)
		assert.Equal(t, "503", s.poll(unknown(3)))
		flood()
		s.confirmLater()
		assert.Equal(t, "full", s.poll(unknown(3)), "it came in a later round")
		assert.Equal(t, "503", s.poll(unknown(1)), "the memory is bounded")
	})
}

func TestAChainedRelayNamesTheServersDataAndNotItsUpstreamsOverrides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		plain := first.selector()
		first.override(flag("a", 1, "forced"))
		chained := &scripted{t: t, replica: startReplica(t, first.clientConfig(flagpipe.ModeDefault), relay.Config{})}
		pass(time.Second)
		assert.Equal(t, first.selector(), chained.selector())
		assert.Equal(t, first.get("/sdk/poll").Header().Get(freshnessHeader), chained.get("/sdk/poll").Header().Get(freshnessHeader))

		first.cutOff()
		assert.Equal(t, "full", chained.poll(plain))
	})
}
