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
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
)

// lagging returns two replicas. A has the kill. B got an earlier change 2s late, and was then cut off.
func lagging(t *testing.T) (a, b *scripted) {
	a, b = startScripted(t, relay.Config{}, flag("f", 1, "on")), startScripted(t, relay.Config{}, flag("f", 1, "on"))
	pass(time.Hour)
	a.change(flag("other", 1, "x"))
	pass(time.Second)
	a.change(flag("f", 2, "killed"))
	pass(time.Second)
	b.change(flag("other", 1, "x"))
	b.cutOff()
	return a, b
}

func served(flags *flagpipe.Composite, key string) string {
	item, _ := flags.Snapshot().Get(pipeline.KindFlag, key)
	return string(item.Object)
}

func TestAClientThatMovesFromALaggingReplicaTakesTheKillAtOnce(t *testing.T) {
	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeFDv1} {
		synctest.Test(t, func(t *testing.T) {
			a, b := lagging(t)
			assert.NotEqual(t, "503", a.poll(b.selector()), "an official client too")
			assert.Equal(t, "503", b.poll(a.selector()))

			front := &fleet{}
			front.behind.Store(&member{replica: b.replica})
			b.client = testkit.ServeInMemory(t, front)
			client := b.startFlagpipe(mode)
			front.behind.Store(&member{replica: a.replica})
			b.stop()
			pass(time.Second) // the backoff
			assert.Contains(t, served(client, "f"), "killed")
			assert.Equal(t, flagpipe.Valid, client.Status().State)
		})
	}
}

func TestAnFDv1ClientIsNotRolledBackByALaggingReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := lagging(t)
		stream := a.tap("/all")
		a.change(flag("f", 3, "still killed"))
		events, _ := streamEvents(stream.take())
		require.Len(t, events, 2)
		behind, _ := streamEvents(b.tap("/all").take())
		for _, e := range events {
			assert.Equal(t, http.StatusServiceUnavailable, b.get("/all", "Last-Event-ID", e.id).Code)
		}
		assert.Contains(t, a.tap("/all", "Last-Event-ID", behind[0].id).take(), "still killed")
		assert.Contains(t, b.tap("/all", "Last-Event-ID", "another server's").take(), "event: put")

		tag := a.get("/sdk/latest-all").Header().Get("ETag")
		assert.Equal(t, http.StatusServiceUnavailable, b.get("/sdk/latest-all", "If-None-Match", tag).Code)
		assert.Equal(t, http.StatusOK, b.get("/sdk/flags", "If-None-Match", tag).Code, "PHP")
		same := startScripted(t, relay.Config{}, flag("f", 3, "still killed"), flag("other", 1, "x"))
		assert.Equal(t, http.StatusNotModified, same.get("/sdk/latest-all", "If-None-Match", tag).Code)
	})
}

func TestAClientKeepsTheKillOfAReplicaThatIsCutOffThroughARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := lagging(t)
		a.cutOff()
		cache := flagpipe.Cache{Path: filepath.Join(t.TempDir(), "flags.cache")}
		for i, s := range []*scripted{a, b} {
			cfg := s.clientConfig(flagpipe.ModeDefault)
			cfg.Cache = cache
			client := startReplica(t, cfg, relay.Config{})
			pass(5 * time.Second)
			assert.Contains(t, served(client.flags, "f"), "killed", "run %d", i+1)
			client.stop()
		}
	})
}

func TestAnOfficialClientIsNotRolledBackWhenADigestComesRoundAgain(t *testing.T) {
	for name, steps := range map[string][2]pipeline.Change{
		"made and deleted":     {flag("new", 1, "x"), deletion("new", 2)},
		"changed and restored": {flag("f", 2, "killed"), flag("f", 1, "on")},
	} {
		for _, gap := range []time.Duration{time.Second, time.Hour} {
			t.Run(fmt.Sprint(name, " after ", gap), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					a, b := startScripted(t, relay.Config{}, flag("f", 1, "on")), startScripted(t, relay.Config{}, flag("f", 1, "on"))
					a.change(steps[0])
					b.change(steps[0])
					b.cutOff()
					pass(gap)
					a.change(steps[1])
					assert.Equal(t, "503", b.poll(a.selector()))
					assert.NotEqual(t, "503", a.poll(b.selector()))
				})
			})
		}
	}
}

func TestAnOfficialClientThatIsBehindIsServedByAReplicaThatHasRestarted(t *testing.T) {
	for _, gap := range []time.Duration{time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			older := startScripted(t, relay.Config{}, flag("f", 1, "on")).selector()
			pass(gap)
			s, _ := restartFromCache(t, flag("f", 2, "killed"))
			s.cutOff()
			assert.Equal(t, "full", s.poll(older))
		})
	}
}

func TestAClientThatAsksForAnotherFilterIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstream := startScripted(t, relay.Config{}, flag("f", 1, "on"))
		assert.Equal(t, http.StatusOK, upstream.get("/sdk/poll?filter=b").Code, "a relay with all the flags has b's too")

		server := flagtest.NewInMemoryServer(sdkKey)
		defer server.Close()
		url := server.URL() + "?filter=a"
		cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: sdkKey, StreamURL: url, Client: server.Client()})
		require.NoError(t, err)
		r := startReplica(t, cfg, relay.Config{})
		defer r.stop()
		synctest.Wait()
		for _, route := range []string{"/sdk/poll", "/sdk/stream", "/all", "/sdk/latest-all"} {
			assert.Equal(t, http.StatusBadRequest, r.get(route+"?filter=b").Code, route)
		}
		assert.EqualValues(t, 4, r.Stats().Refusals.WrongFilter)
		assert.Equal(t, http.StatusOK, r.get("/sdk/poll?filter=a").Code)
		assert.Equal(t, http.StatusOK, r.get("/sdk/poll").Code)
	})
}
