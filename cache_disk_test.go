package flagpipe_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A slowDisk reads the real file late, and only notes its writes.
type slowDisk struct {
	t           *testing.T
	read, write time.Duration

	mu      sync.Mutex
	written []time.Time
	last    pipeline.Selector
}

func (d *slowDisk) wait(length time.Duration) {
	select {
	case <-time.After(length):
	case <-d.t.Context().Done():
	}
}

func (d *slowDisk) Read(f cache.File, maxAge time.Duration) (pipeline.ChangeSet, error) {
	d.wait(d.read)
	return f.Read(maxAge)
}

func (d *slowDisk) Write(_ cache.File, _ *store.Snapshot, selector pipeline.Selector, _ time.Time) error {
	d.wait(d.write)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.written, d.last = append(d.written, time.Now()), selector
	return nil
}

func TestACacheThatHangs(t *testing.T) {
	story(t, "on open holds up no source, and cannot replace its data", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s2", "a=2"))), Cache: warmCache(t)}.WithDisk(&slowDisk{t: t, read: minute}))
		s.at(1500 * time.Millisecond).is("valid ready on v2")
		assert.Contains(t, s.logs.Warnings()[0], "cache not read yet")
		s.at(time.Hour).holds("a=2")
	})

	story(t, "still counts if nothing else has come", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", failures(99)...)), Cache: warmCache(t)}.WithDisk(&slowDisk{t: t, read: minute}))
		s.at(minute - tick).is("interrupted on v2").at(minute).is("interrupted ready on v2").holds("a=1")
	})

	story(t, "holds up overrides for 1.5 s, and not the stop", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2")), Overrides: script("file", full("", "a=9")), Cache: newCache(t)}.
			WithDisk(&slowDisk{t: t, read: time.Hour}))
		s.at(1500 * time.Millisecond).holds("a=9").stop()
		assert.Equal(t, 1500*time.Millisecond, time.Since(s.began))
	})

	story(t, "on a write holds up no change, and the stop for 5 s", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"), sleep(minute), partial("s2", "a=2"))
		s := play(t, config{Synchronizers: sources(v2), Cache: newCache(t)}.WithDisk(&slowDisk{t: t, write: time.Hour}))
		s.at(minute).holds("a=2").stop()
		assert.Equal(t, minute+5*second, time.Since(s.began))
		require.Len(t, s.logs.Warnings(), 2)
		assert.Contains(t, s.logs.Warnings()[1], "cache not written at stop")
	})
}

func TestTheCachesWriteRate(t *testing.T) {
	for megabytes, want := range map[int]time.Duration{2: 10 * second, 13: minute} {
		story(t, fmt.Sprint(megabytes, " MB, and a change a second"), func(t *testing.T) {
			disk := &slowDisk{t: t}
			v2 := script("v2", full("s0", manyItems(10, strings.Repeat("1", megabytes*100_000))...))
			for i := range 600 {
				v2.Add(sleep(second), partial(fmt.Sprint("s", i+1), fmt.Sprint("a=", i)))
			}
			s := play(t, config{Synchronizers: sources(v2), Cache: newCache(t)}.WithDisk(disk)).at(10*minute + second/2)
			s.then(v2, partial("last", "a=0")).stop()

			var waits []time.Duration
			for i := 1; i < len(disk.written)-1; i++ {
				waits = append(waits, disk.written[i].Sub(disk.written[i-1]).Round(100*time.Millisecond))
			}
			assert.Equal(t, slices.Concat([]time.Duration{second, second, want - 2*second}, slices.Repeat([]time.Duration{want}, len(waits)-3)), waits)
			assert.Equal(t, "last", disk.last.State)
		})
	}
}

func TestTheCacheIsWrittenThroughALink(t *testing.T) {
	story(t, "whether or not its target exists", func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "volume", "pod"), 0o700))
		require.NoError(t, os.Symlink("volume/pod", filepath.Join(dir, "mount")))
		require.NoError(t, os.Symlink("../flags.cache", filepath.Join(dir, "mount", "link")))
		link, target := flagpipe.Cache{Path: filepath.Join(dir, "mount", "link")}, flagpipe.Cache{Path: filepath.Join(dir, "volume", "flags.cache")}
		for _, item := range []string{"a=1", "a=2"} {
			play(t, config{Synchronizers: sources(script("v2", full("s1", item))), Cache: link}).stop()
			reopen(t, target).holds(item)
		}
		_, err := os.Readlink(link.Path)
		require.NoError(t, err)
	})
}

func TestACacheDatedInTheFuture(t *testing.T) {
	for name, confirmation := range map[string]step{"new data": full("s2", "a=2"), "a None": none()} {
		var path string
		story(t, "is written before the clock steps back", func(inner *testing.T) {
			path = filepath.Join(t.TempDir(), "flags.cache")
			time.Sleep(6 * time.Hour)
			play(inner, config{Synchronizers: sources(script("v2", full("s1", "a=1"))), Cache: flagpipe.Cache{Path: path}}).stop()
		})
		story(t, "and is replaced after "+name, func(t *testing.T) {
			play(t, config{Synchronizers: sources(script("v2", confirmation)), Cache: flagpipe.Cache{Path: path}}).stop()
			time.Sleep(6 * time.Hour)
			assert.Contains(t, reopen(t, flagpipe.Cache{Path: path, MaxAge: time.Hour}).holds("").logs.Warnings()[0], "too old")
		})
	}
}

func TestTheStatusSaysThatTheCacheCannotBeWritten(t *testing.T) {
	story(t, "until it can", func(t *testing.T) {
		blocker := filepath.Join(t.TempDir(), "volume")
		require.NoError(t, os.WriteFile(blocker, nil, 0o600))
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"))), Cache: flagpipe.Cache{Path: filepath.Join(blocker, "flags.cache"), Scope: "test"}})
		require.ErrorIs(t, s.at(second).is("valid ready on v2").Status().CacheError, syscall.ENOTDIR)

		require.NoError(t, os.Remove(blocker))
		assert.NoError(t, s.at(minute).Status().CacheError)
	})

	story(t, "or that a write hangs", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"))), Cache: newCache(t)}.WithDisk(&slowDisk{t: t, write: minute}))
		require.ErrorContains(t, s.at(31*second).Status().CacheError, "has not answered")
		assert.NoError(t, s.at(minute+second).Status().CacheError)
	})
}
