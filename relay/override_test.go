package relay_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
)

func TestAnOverrideTravelsAsOneChangeAtARisingVersion(t *testing.T) {
	for _, route := range streamRoutes {
		synctest.Test(t, func(t *testing.T) {
			s := startScripted(t, relay.Config{}, flag("f", 5, "on"), flag("other", 1, "x"))
			stream, last := s.tap(route+"?basis="+s.selector()), 5
			stream.take()
			// change returns what follows one change to f, which must have risen and serve the value.
			change := func(value string) []event {
				events, _ := streamEvents(stream.take())
				size := map[string]int{"/all": 1, "/sdk/stream": 3}[route]
				var version int
				_, err := fmt.Sscanf(summary(t, events[:size]), "put f@%d", &version)
				require.NoError(t, err)
				assert.True(t, last < version && 1<<30 <= version && version < math.MaxInt32, "version %d after %d", version, last)
				assert.Contains(t, string(events[size/2].Data), `"on":false,"variations":["`+value+`"],"offVariation":0,"$flagpipe"`)
				last = version
				return events[size:]
			}

			s.override(flag("f", 1, "killed"))
			assert.Empty(t, change("killed"))
			s.override(flag("f", 1, "edited"))
			assert.Empty(t, change("edited"))
			s.override()
			assert.Equal(t, "full", summary(t, change("on")))
			assert.Contains(t, s.get("/sdk/flags/f").Body.String(), `"variations":["on"],"version":5}`)
			s.change(flag("f", 6, "next"))
			assert.Equal(t, "put f@6", stream.summary(t))
		})
	}
}

func TestAStartWithAnEntryRefusedTakesNoOverrideFromAClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		on := flag("f", 5, "on")
		old := startScripted(t, relay.Config{}, on)
		plain := old.selector()
		old.override(flag("f", 1, "killed"))

		s := startScripted(t, relay.Config{})
		s.override(store.FlagValue("f", []byte("false")), flag("added", 1, "x"))
		s.replace(on)
		assert.Equal(t, "503", s.poll(old.selector()))
		assert.Equal(t, http.StatusServiceUnavailable, s.get("/all", "Last-Event-ID", old.selector()).Code)
		assert.Equal(t, "full", s.poll(plain))
		own := s.selector()
		s.replace(flag("f", 4, "restored"))
		assert.Equal(t, "full", s.poll(own), "its own clients have nothing to lose")

		s.override(flag("f", 1, "killed"))
		assert.Equal(t, "full", s.poll(old.selector()))
	})
}

func TestAClientThatWasAwayHearsOfALifting(t *testing.T) {
	for route, size := range map[string]int{"/all": 1, "/sdk/stream": 3} {
		synctest.Test(t, func(t *testing.T) {
			s := startScripted(t, relay.Config{}, flag("f", 5, "on"))
			s.override(flag("f", 1, "killed"))
			held := s.selector()
			s.override()
			s.change(flag("f", 6, "next"))

			events, _ := streamEvents(s.tap(route, "Last-Event-ID", held).take())
			require.Len(t, events, 3*size)
			assert.Regexp(t, `^put f@\d{10}$`, summary(t, events[size:2*size]))
			assert.Contains(t, string(events[size+size/2].Data), "next")
			assert.Equal(t, "full", summary(t, events[2*size:]))

			pass(5 * time.Minute)
			events, _ = streamEvents(s.tap(route, "Last-Event-ID", held).take())
			assert.Len(t, events, size, "later, it costs nothing")
		})
	}
}

func TestTheLiftingOfAnAddedFlagLeavesNoRaisedDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("f", 5, "on"))
		s.override(flag("added", 1, "x"))
		stream := s.tap("/all")
		stream.take()
		s.override()
		events, _ := streamEvents(stream.take())
		require.Len(t, events, 2)
		assert.Regexp(t, `^delete added@\d{10}$`, summary(t, events[:1]))
		assert.Equal(t, "full", summary(t, events[1:]))
		s.change(flag("added", 1, "the server's"))
		assert.Equal(t, "put added@1", stream.summary(t))
	})
}

func TestOverridesThatAreSetTogetherDoNotRunAheadOfTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("f", 5, "on"))
		s.override(flag("a", 1, "x"), flag("b", 1, "x"), flag("c", 1, "x"))
		assert.Equal(t, 3, strings.Count(s.get("/sdk/flags").Body.String(), fmt.Sprintf(`"version":%d`, 1<<30)))
	})
}

func TestAClientThatIsAheadOfItsRelayGetsItsOverrides(t *testing.T) {
	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeStreaming, flagpipe.ModePolling, flagpipe.ModeFDv1} {
		t.Run(string(mode), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				behind := startScripted(t, relay.Config{}, flag("f", 1, "on"), flag("g", 1, "old"))
				behind.cutOff()
				pass(time.Hour)
				ahead := startScripted(t, relay.Config{}, flag("f", 2, "still on"), flag("g", 2, "new"))
				official, front := ahead.selector(), &fleet{}
				front.behind.Store(&member{replica: ahead.replica})
				ahead.client = testkit.ServeInMemory(t, front)
				client := ahead.startFlagpipe(mode)
				front.behind.Store(&member{replica: behind.replica})
				ahead.stop()

				for range 20 { // wherever it is in its failovers
					behind.override(flag("f", 1, "killed"))
					pass(37 * time.Second)
					assert.Contains(t, served(client, "f"), "killed")
					assert.Contains(t, served(client, "g"), "new")
					behind.override()
					pass(37 * time.Second)
					assert.Contains(t, served(client, "f"), "still on")
				}
				assert.Equal(t, flagpipe.Interrupted, client.Status().State)
				assert.Equal(t, "503", behind.poll(official))
			})
		})
	}
}

func TestAClientHoldsItsRelaysOverridesApartFromTheServersData(t *testing.T) {
	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeFDv1} {
		synctest.Test(t, func(t *testing.T) {
			s := startScripted(t, relay.Config{}, flag("f", 5, "on"))
			s.override(flag("f", 1, "killed"), flag("extra", 1, "x"))
			client := s.startFlagpipe(mode)
			for _, act := range []func(){
				func() {}, func() { s.change(flag("f", 6, "hidden")) }, func() { s.override(flag("f", 1, "killed")) }, func() { s.override() },
			} {
				act()
				pass(time.Second)
				assert.Equal(t, s.flags.Snapshot().Digest(), client.Snapshot().Digest())
				assert.Equal(t, s.flags.Snapshot().WithoutOverrides().Digest(), client.Snapshot().WithoutOverrides().Digest())
				assert.Equal(t, s.flags.Status().Overrides.Items, client.Status().Overrides.Items)
			}
			assert.Zero(t, client.Snapshot().Provenance().LoweredAt, "raised versions are no evidence of a restore")
		})
	}
}

// lowerTier starts a replica whose upstream is front, and which asks peer in an outage.
func lowerTier(t *testing.T, front *http.Client, cache string, peer *scripted) *scripted {
	cfg := (&scripted{t: t, client: front}).clientConfig(flagpipe.ModeStreaming)
	cfg.Cache.Path = cache
	if peer != nil {
		source, err := poll.New(poll.Config{Endpoint: transport.Endpoint{URL: testkit.PipeURL + "/flagpipe/peer", SDKKey: sdkKey, Client: peer.client}})
		require.NoError(t, err)
		cfg.Backups = []pipeline.Source{source}
	}
	s := &scripted{t: t, replica: startReplica(t, cfg, relay.Config{})}
	s.client = testkit.ServeInMemory(t, s)
	pass(5 * time.Second)
	return s
}

// A door leads to a handler until it is shut, which also ends its open requests.
func door(t *testing.T, h http.Handler) (client *http.Client, shut func()) {
	open, shut := context.WithCancel(t.Context())
	return testkit.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if open.Err() != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		h.ServeHTTP(w, r.WithContext(ctx))
	})), shut
}

func TestTwoTiers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper := startScripted(t, relay.Config{}, flag("f", 5, "on"))
		upper.override(flag("f", 1, "killed"))
		toA, shutA := door(t, upper)
		toB, shutB := door(t, upper)
		cacheA, cacheB := filepath.Join(t.TempDir(), "a.cache"), filepath.Join(t.TempDir(), "b.cache")
		b := lowerTier(t, toB, cacheB, nil)
		a := lowerTier(t, toA, cacheA, b)

		shutB()
		b.stop()
		b = lowerTier(t, toB, cacheB, nil)
		assert.Contains(t, served(b.flags, "f"), "killed", "it outlasts a restart in an outage")
		assert.Contains(t, served(lowerTier(t, toB, "", b).flags, "f"), "killed", "and one with an empty disk, through a peer")

		upper.override()
		shutA()
		a.stop()
		a = lowerTier(t, toA, cacheA, b)
		pass(time.Hour)
		assert.Contains(t, served(a.flags, "f"), `"on"]`, "a peer that missed the lifting does not bring it back")
		for _, s := range []*scripted{a, b} {
			assert.Equal(t, upper.flags.Snapshot().Digest(), s.flags.Snapshot().WithoutOverrides().Digest())
		}
	})
}

func TestARelayWhoseOverridesAreMissingServesNothingUntilTheyAreMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{t: t, upstream: pipelinetest.NewScript("upstream"), overrides: pipelinetest.NewScript("overrides", pipelinetest.Send(pipeline.Result{Err: io.EOF}))}
		s.replica = startReplica(t, flagpipe.Config{Synchronizers: []pipeline.Source{s.upstream}, Overrides: s.overrides}, relay.Config{})
		s.replace(flag("f", 1, "on"))
		pass(time.Minute)
		assert.Equal(t, "503", s.poll(""))
		s.override(flag("f", 1, "killed"))
		assert.Contains(t, s.get("/sdk/flags/f").Body.String(), "killed")
	})
}
