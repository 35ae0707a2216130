package modeltest

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

// TestMain sets defaults for rapid's flags, which the command line then overrides.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func TestSchedules(t *testing.T) {
	cacheFile := filepath.Join(t.TempDir(), "cache")
	cache := firstVersionCached(t, cacheFile)
	seen, played := tally{}, 0
	// rapid prints only what it can replay, and it cannot replay a race.
	var failure error
	t.Cleanup(func() {
		if failure != nil {
			t.Log(failure)
		}
	})

	rapid.Check(t, func(t *rapid.T) {
		s := schedules.Draw(t, "schedule")
		r := rulesOf(s.Config)
		var cachePath string
		if s.Config.Cached {
			cachePath = cacheFile
			require.NoError(t, os.RemoveAll(cachePath+".overrides"))
			require.NoError(t, os.WriteFile(cachePath, cache, 0o600))
		}
		// The bubble also fails if a goroutine is left in it.
		rapid.SyncTest(t, func(t *rapid.T) {
			trace, err := play(s, r, cachePath)
			require.NoError(t, err)
			if err := check(s, r, trace, seen); err != nil {
				failure = err
				t.Fatal("an invariant is broken") // rapid shrinks only while the text stays the same
			}
			seen.add(s, trace)
			played++
		})
	})

	for _, s := range situations {
		t.Logf("%9d %s", seen[s], s)
		if played >= 500 { // fewer may miss one by chance
			assert.Positive(t, seen[s], "the schedules have no %s", s)
		}
	}
}

// firstVersionCached returns the cache that a Composite writes for a new server.
func firstVersionCached(t *testing.T, path string) []byte {
	synctest.Test(t, func(t *testing.T) {
		set := newServer().since(0)
		c, err := flagpipe.New(flagpipe.Config{
			Initializers: []pipeline.Source{pipeline.NewSource("first", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
				return pipeline.Send(ctx, out, pipeline.Result{Data: &set})
			})},
			Cache:  flagpipe.Cache{Path: path},
			Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), longestWait)
		defer cancel()
		require.NoError(t, c.Run(ctx))
	})
	cache, err := os.ReadFile(path)
	require.NoError(t, err)
	return cache
}
