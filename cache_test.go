package flagpipe_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

func newCache(t *testing.T) flagpipe.Cache {
	return flagpipe.Cache{Path: filepath.Join(t.TempDir(), "new", "folder", "flags.cache"), Scope: "production"}
}

// warmCache holds a=1 at the selector s1, confirmed now.
func warmCache(t *testing.T) flagpipe.Cache {
	cache := newCache(t)
	play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"))), Cache: cache}).stop()
	return cache
}

// reopen returns what a process that starts now would find.
func reopen(t *testing.T, cache flagpipe.Cache) *scene {
	s := play(t, config{Synchronizers: sources(script("silent")), Cache: cache})
	s.stop()
	return s
}

func TestStartFromTheCache(t *testing.T) {
	story(t, "it is readable at once, Ready after the grace, and Valid only once confirmed", func(t *testing.T) {
		cache, written := warmCache(t), time.Now()
		time.Sleep(time.Hour)
		poll := script("poll")
		s := play(t, config{Initializers: sources(poll), Synchronizers: sources(script("v2")), Cache: cache})
		s.is("initializing on poll").holds("a=1")
		assert.True(t, written.Equal(s.Status().ConfirmedAt))
		assert.Equal(t, []string{"s1"}, selectorsSent(poll))
		s.at(2 * second).is("initializing ready on poll")
		s.then(poll, none()).is("valid ready on v2").holds("a=1")
	})

	story(t, "it outranks an initializer's data without a selector", func(t *testing.T) {
		v2 := script("v2")
		play(t, config{Initializers: sources(script("file", full("", "a=9"))), Synchronizers: sources(v2), Cache: warmCache(t)}).holds("a=1")
		assert.Equal(t, []string{"s1"}, selectorsSent(v2))
	})

	story(t, "unless nothing could ever replace it", func(t *testing.T) {
		play(t, config{Initializers: sources(script("file", full("", "a=9"))), Cache: warmCache(t)}).is("valid ready").holds("a=9")
	})

	story(t, "a wrong key leaves it serving", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", end(errForbidden))), Cache: warmCache(t)}).is("off ready")
		assert.False(t, s.returned())
	})

	story(t, "stages see it, and then no selector is sent or stored", func(t *testing.T) {
		rewrite := func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
			in.Set.Changes = slices.Concat(in.Set.Changes, changeSet(0, "", in.Source+"=1").Changes)
			return in.Set, nil
		}
		cache, v2 := warmCache(t), script("v2")
		s := play(t, config{Synchronizers: sources(v2), Stages: []pipeline.Stage{rewrite}, Cache: cache}).holds("a=1 cache=1")
		assert.Equal(t, []string{""}, selectorsSent(v2))
		s.then(v2, full("s2", "a=2")).stop()
		assert.Empty(t, reopen(t, cache).holds("a=2 v2=1").Snapshot().Selector())
	})

	story(t, "a stage may reject it", func(t *testing.T) {
		reject := func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) { return in.Set, errDown }
		s := play(t, config{Synchronizers: sources(script("v2")), Stages: []pipeline.Stage{reject}, Cache: warmCache(t)})
		assert.Len(t, s.holds("").logs.With("cache skipped"), 1)
	})
}

func TestWritingTheCache(t *testing.T) {
	story(t, "changes are written at most once a second, and at stop", func(t *testing.T) {
		cache, v2 := newCache(t), script("v2", full("s1", "a=1"))
		s := play(t, config{Synchronizers: sources(v2), Cache: cache})
		s.then(v2, partial("s2", "a=2"), partial("s3", "a=3")).at(second - tick)
		reopen(t, cache).holds("a=1")
		s.at(second)
		reopen(t, cache).holds("a=3")
		s.then(v2, partial("s4", "a=4")).stop()
		assert.Equal(t, "s4", reopen(t, cache).holds("a=4").Snapshot().Selector().State)

		assert.Empty(t, s.logs.Warnings())
		entries, err := os.ReadDir(filepath.Dir(cache.Path))
		require.NoError(t, err)
		require.Len(t, entries, 1, "no temporary file is left")
		info, err := entries[0].Info()
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	})

	story(t, "a confirmation alone is written every 5 minutes, and at stop", func(t *testing.T) {
		cache, v2 := newCache(t), script("v2", full("s1", "a=1"), sleep(minute), none())
		s := play(t, config{Synchronizers: sources(v2), Cache: cache})
		stored := func() time.Duration { return reopen(t, cache).Status().ConfirmedAt.Sub(s.began) }
		s.at(5*minute - tick)
		assert.Zero(t, stored())
		s.at(5 * minute)
		assert.Equal(t, minute, stored())
		s.at(6*minute).then(v2, none()).stop()
		assert.Equal(t, 6*minute, stored())
	})

	story(t, "unconfirmed data is never written", func(t *testing.T) {
		cache := newCache(t)
		play(t, config{Initializers: sources(script("file", full("", "a=1"))), Synchronizers: sources(script("v2")), Cache: cache}).at(minute).stop()
		assert.NoFileExists(t, cache.Path)
	})

	story(t, "the data of initializers that are the only sources is", func(t *testing.T) {
		cache := newCache(t)
		play(t, config{Initializers: sources(script("v1", full("", "a=1"))), Cache: cache}).is("valid ready").stop()
		reopen(t, cache).holds("a=1")
	})

	for scope, want := range map[string]string{"production": "b=1", "staging": ""} {
		story(t, "another process's later file is left alone only in the same scope: "+scope, func(t *testing.T) {
			cache := newCache(t)
			slow := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"), sleep(second), none())), Cache: cache}).at(minute)
			other := flagpipe.Cache{Path: cache.Path, Scope: scope}
			play(t, config{Synchronizers: sources(script("v2", full("s2", "b=1"))), Cache: other}).stop()
			slow.stop()
			reopen(t, other).holds(want)
		})
	}

	story(t, "a cache that cannot be written gives one warning, and is tried again", func(t *testing.T) {
		cache, v2 := newCache(t), script("v2", full("s1", "a=1"), sleep(minute), partial("s2", "a=2"))
		obstacle := filepath.Dir(filepath.Dir(cache.Path))
		require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
		s := play(t, config{Synchronizers: sources(v2), Cache: cache}).at(time.Hour).is("valid ready on v2").holds("a=2")
		require.Len(t, s.logs.Warnings(), 1)
		assert.Contains(t, s.logs.Warnings()[0], "cache not written")

		require.NoError(t, os.Remove(obstacle))
		assert.Len(t, s.at(time.Hour+30*second).logs.With("cache written again"), 1)
		reopen(t, cache).holds("a=2")
	})
}

func TestAnUnusableCacheIsSkippedAndReplaced(t *testing.T) {
	edit := func(change func([]byte) []byte) func(*testing.T, *flagpipe.Cache) {
		return func(t *testing.T, cache *flagpipe.Cache) {
			content, err := os.ReadFile(cache.Path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(cache.Path, change(content), 0o600))
		}
	}
	for want, spoil := range map[string]func(*testing.T, *flagpipe.Cache){
		"it is empty":              edit(func([]byte) []byte { return nil }),
		"cut short":                edit(func(b []byte) []byte { return b[:len(b)-6] }),
		"checksum":                 edit(func(b []byte) []byte { return bytes.Replace(b, []byte("flag\x02a"), []byte("flag\x02b"), 1) }),
		"not a flagpipe cache":     edit(func([]byte) []byte { return []byte("{\"flags\": {}}\n") }),
		"unknown format version 7": edit(func(b []byte) []byte { return bytes.Replace(b, []byte("cache 2"), []byte("cache 7"), 1) }),
		"another scope":            func(_ *testing.T, cache *flagpipe.Cache) { cache.Scope = "staging" },
		"too old": func(_ *testing.T, cache *flagpipe.Cache) {
			cache.MaxAge = time.Hour
			time.Sleep(time.Hour + tick)
		},
	} {
		story(t, want, func(t *testing.T) {
			cache, v2 := warmCache(t), script("v2")
			spoil(t, &cache)
			s := play(t, config{Synchronizers: sources(v2), Cache: cache}).at(5 * second).is("initializing on v2").holds("")
			s.then(v2, full("s2", "a=2")).stop()
			require.Len(t, s.logs.With("cache skipped"), 1)
			assert.Contains(t, s.logs.Warnings()[0], want)
			reopen(t, cache).holds("a=2")
		})
	}
}

// A different scope in a later release would skip every cache that users have stored.
func TestThePresetsScopeNeverChanges(t *testing.T) {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: " sdk-secret-key\n", StreamURL: "http://127.0.0.1:1/relay?filter=a", PollURL: "http://127.0.0.1:2?filter=b",
	})
	require.NoError(t, err)
	assert.Equal(t, "21cd102fd19bd24ceb30ece3658a124d8f58fdd9f3a311810ef7d5462877c125", cfg.Cache.Scope)
}

func TestCacheOverHTTP(t *testing.T) {
	server := newServer(t)
	server.SetFlag("flag", []byte("1"))
	options := optionsFor(server)
	options.CachePath, options.PollURL = newCache(t).Path, server.URL()+"?filter=secret-filter"
	first := connect(t, options)
	first.await("valid ready on stream", 1)
	require.NoError(t, first.stop())

	t.Run("it holds no secret", func(t *testing.T) {
		content, err := os.ReadFile(options.CachePath)
		require.NoError(t, err)
		assert.NotContains(t, string(content), "secret")
	})

	t.Run("a server that fails leaves it Ready and not Valid", func(t *testing.T) {
		server.Override(flagtest.Override{Status: 500})
		defer server.Restore()
		connect(t, options).await("interrupted ready on stream", 1)
	})

	t.Run("another key or filter does not get it", func(t *testing.T) {
		otherKey, otherFilter := options, options
		otherKey.SDKKey, otherFilter.PollURL = "another-key", server.URL()
		for _, other := range []flagpipe.Options{otherKey, otherFilter} {
			other.StreamURL, other.Mode = server.URL()+"/nowhere", flagpipe.ModeStreaming
			l := connect(t, other)
			require.ErrorIs(t, l.WaitReady(t.Context()), flagpipe.ErrExhausted)
			assert.Len(t, l.logs.With("another scope"), 1)
		}
	})

	t.Run("it resumes with a delta", func(t *testing.T) {
		server.SetFlag("flag", []byte("2"))
		before := len(server.Requests())
		connect(t, options).await("valid ready on stream", 2)
		testkit.Await(t, "the stream", func() bool { return server.Streams() == 1 })
		assert.Equal(t, first.Snapshot().Selector().State, server.Requests()[before].Query.Get("basis"))
	})
}
