package flagpipe_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

func TestClocks(t *testing.T) {
	for _, ahead := range []time.Duration{5 * time.Millisecond, second, pipeline.ClockAllowance} {
		story(t, fmt.Sprint("a source's updates are applied if its clock is ahead by ", ahead), func(t *testing.T) {
			v2 := script("v2", aged(-ahead, "s1", "a=1"))
			s := play(t, config{Synchronizers: sources(v2)}).is("valid ready on v2").at(second)
			s.then(v2, aged(-ahead, "s2", "a=2")).is("valid ready on v2").holds("a=2")
			assert.Equal(t, time.Now(), s.Status().ConfirmedAt)
		})
	}

	story(t, "past the allowance, the error names the clock", func(t *testing.T) {
		v2 := script("v2", aged(-minute, "s1", "a=1"))
		s := play(t, config{Synchronizers: sources(v2)}).is("interrupted ready on v2")
		require.ErrorContains(t, s.Status().LastError, "its date is 1m0s in the future: check its clock")
		s.then(v2, full("s2", "a=2"), aged(-minute, "s3", "a=3")).holds("a=2")
		require.ErrorContains(t, s.Status().LastError, "check its clock")
	})

	var cache flagpipe.Cache
	story(t, "a cache is written by a clock that is a second ahead", func(inner *testing.T) {
		cache = newCache(t)
		time.Sleep(second)
		play(inner, config{Synchronizers: sources(script("v2", full("s2", "a=2"))), Cache: cache}).stop()
	})
	story(t, "and is kept", func(t *testing.T) {
		play(t, config{Synchronizers: sources(script("relay", aged(time.Hour, "s1", "a=1"))), Cache: cache}).holds("a=2")
	})
}

// flagFile returns a source of a file in which a is at version 9.
func flagFile(t *testing.T, name string) pipeline.Source {
	path := filepath.Join(t.TempDir(), "flags.yaml")
	require.NoError(t, os.WriteFile(path, []byte("flags: {a: {version: 9}}"), 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-minute)))
	source, err := file.New(file.Config{Name: name, Paths: []string{path}})
	require.NoError(t, err)
	return source
}

func (s *scene) versionOfA() int {
	item, _ := s.Snapshot().Get(pipeline.KindFlag, "a")
	return item.Version
}

func TestAFlagFile(t *testing.T) {
	story(t, "as the last synchronizer replaces neither the server's data nor the cache", func(t *testing.T) {
		cache, v2 := newCache(t), script("v2", full("s1", "a=1"), end(errForbidden))
		s := play(t, config{Synchronizers: sources(v2, flagFile(t, "file")), Cache: cache}).at(time.Hour).is("interrupted ready on file").holds("a=1")
		require.ErrorContains(t, s.Status().LastError, "no server has confirmed its data")
		s.stop()
		reopen(t, cache).holds("a=1")
	})

	story(t, "there gives defaults while nothing else is held", func(t *testing.T) {
		cache := newCache(t)
		s := play(t, config{Synchronizers: sources(script("v2", end(errForbidden)), flagFile(t, "file")), Cache: cache}).at(time.Hour)
		assert.Equal(t, 9, s.is("interrupted ready on file").versionOfA())
		assert.NoFileExists(t, cache.Path)
	})

	story(t, "alone stands for the server", func(t *testing.T) {
		cache := cacheAged(t, second, "a=20")
		s := play(t, config{Initializers: sources(flagFile(t, "first")), Synchronizers: sources(flagFile(t, "file")), Cache: cache})
		assert.Equal(t, 9, s.is("valid ready on file").versionOfA())
		s.stop()
		assert.Equal(t, 9, reopen(t, cache).versionOfA())
	})

	story(t, "of defaults yields to a cache that is slow to read", func(t *testing.T) {
		s := play(t, config{Initializers: sources(flagFile(t, "defaults")), Synchronizers: sources(script("v2", failures(99)...)), Cache: warmCache(t)}.
			WithDisk(&slowDisk{t: t, read: 1600 * time.Millisecond}))
		assert.Equal(t, 9, s.at(1599*time.Millisecond).versionOfA())
		s.at(1600 * time.Millisecond).holds("a=1").at(minute).is("interrupted ready on v2").holds("a=1")
	})
}

func TestEnvironments(t *testing.T) {
	accepted := func(environment string, set *pipeline.ChangeSet) step {
		return send(result{Data: set, EnvironmentID: environment})
	}
	copyOf := func(environment string, items ...string) step {
		set := changeSet(pipeline.Full, "copied", items...)
		set.Provenance = pipeline.Provenance{Environment: environment, ConfirmedAt: time.Now()}
		return send(result{Data: set})
	}

	story(t, "a backup of another is refused by name, after a restart from the cache too", func(t *testing.T) {
		cache := newCache(t)
		for _, v2 := range []pipeline.Source{
			script("v2", accepted("production", changeSet(pipeline.Full, "s1", "a=1")), end(errDown)), script("v2", end(errDown)),
		} {
			s := play(t, config{Synchronizers: sources(v2), Backups: sources(script("bucket", copyOf("staging", "a=7"))), Cache: cache})
			status := s.at(5 * second).holds("a=1").Status()
			require.ErrorContains(t, status.Sources[1].LastError, `"staging" is offered, and "production" is held`)
			assert.Equal(t, "production", status.EnvironmentID)
			s.stop()
		}
	})

	story(t, "one learnt from a backup yields to the key's, and nothing builds on its data", func(t *testing.T) {
		v2 := script("v2", end(errDown), accepted("production", changeSet(pipeline.Partial, "s1", "a=1")), sleep(tick),
			accepted("production", changeSet(pipeline.Full, "s1", "a=1")))
		s := play(t, config{Synchronizers: sources(v2), Backups: sources(script("bucket", copyOf("staging", "a=7", "b=7")))}).holds("a=7 b=7")
		assert.Equal(t, "production", s.at(9*second).is("valid ready on v2").holds("a=1").Status().EnvironmentID)
		assert.Equal(t, []string{"", "copied", ""}, selectorsSent(v2))
	})

	story(t, "a restart with another's key works, under one CacheScope too", func(t *testing.T) {
		path := newCache(t).Path
		for _, name := range []string{"production", "staging"} {
			s := serve(t, flagpipe.Options{SDKKey: "sdk-" + name, CachePath: path, CacheScope: "shared"}, always(sim.Reply{Header: http.Header{"X-Ld-Envid": {name}}}))
			assert.Equal(t, name, s.at(9*second).is("valid ready on stream").Status().EnvironmentID)
			s.stop()
		}
		assert.Equal(t, "staging", serve(t, flagpipe.Options{CachePath: path, CacheScope: "shared"}, always(sim.Reply{Refuse: true})).Status().EnvironmentID)
	})

	story(t, "two keys that share a cache's path are warned of", func(t *testing.T) {
		path := newCache(t).Path
		first := serve(t, flagpipe.Options{SDKKey: "sdk-first", CachePath: path}, healthy)
		second := serve(t, flagpipe.Options{SDKKey: "sdk-second", CachePath: path}, healthy)
		first.server.Change()
		for _, s := range []served{first, second} {
			assert.Len(t, s.at(time.Hour).logs.With("shares this path"), 1)
		}
	})

	for _, options := range []flagpipe.Options{{StreamURL: sim.URL}, {PollURL: sim.URL}} {
		story(t, fmt.Sprint("one URL serves for both: ", options), func(t *testing.T) {
			var hosts []string
			server := sim.New().Client().Transport // it opens no connection, whatever the URL
			options.SDKKey, options.Client = sdkKey, &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
				hosts = append(hosts, "http://"+r.URL.Host)
				return server.RoundTrip(r)
			})}
			cfg, err := flagpipe.LaunchDarkly(options)
			require.NoError(t, err)
			play(t, cfg).is("valid ready on stream").stop()
			assert.Equal(t, []string{sim.URL, sim.URL}, hosts)
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAnOfferedCopy(t *testing.T) {
	offer := func(s *scene, age time.Duration, items ...string) error {
		set := changeSet(pipeline.Full, "", items...)
		set.Provenance.ConfirmedAt = time.Now().Add(-age)
		return s.Offer(s.t.Context(), "store", *set)
	}

	story(t, "makes the pipeline Ready, and is followed while nothing better comes", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", failures(99)...))})
		require.NoError(t, offer(s, time.Hour, "a=2"))
		s.at(second).is("interrupted ready on v2").holds("a=2")
		require.ErrorIs(t, offer(s, week, "a=3"), pipeline.ErrBehind)
		require.NoError(t, offer(s, minute, "a=1"))
		s.holds("a=1")
	})

	story(t, "is not undone by a slow answer of the server, which is asked again and then believed", func(t *testing.T) {
		atRevision := func(revision int, item string) *pipeline.ChangeSet {
			set := changeSet(pipeline.Full, "s", item)
			set.Provenance.Revision = revision
			return set
		}
		slow := send(result{Data: atRevision(5, "a=1")})
		s := play(t, config{Synchronizers: sources(script("v2", sleep(second), slow, sleep(5*second), slow))})
		set := atRevision(6, "a=2")
		set.Provenance.ConfirmedAt = time.Now()
		require.NoError(t, s.Offer(t.Context(), "store", *set))
		s.at(2 * second).holds("a=2").at(minute).is("valid ready on v2").holds("a=1")
	})

	story(t, "does not replace the word of a server that is delivering", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1")))})
		require.ErrorIs(t, offer(s, 0, "a=2"), pipeline.ErrBehind)
	})

	story(t, "is not what a source's next change builds on", func(t *testing.T) {
		relay := script("relay", aged(second, "s1", "a=1", "b=1"))
		s := play(t, config{Synchronizers: sources(relay)})
		require.NoError(t, offer(s, 0, "a=2", "b=2"))
		change := func(item string) step {
			return send(result{Data: changeSet(pipeline.Partial, "s", item), ConfirmedAt: time.Now()})
		}
		s.then(relay, change("a=2")).is("interrupted ready on relay").holds("a=2 b=2")
		s.then(relay, change("b=3")).is("valid ready on relay").holds("a=2 b=3")
	})
}
