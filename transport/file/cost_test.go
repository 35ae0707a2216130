package file_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/transport/file"
)

func bytesAllocated(run func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// numbered formats a line for each n from 1 to count, given n and n-1.
func numbered(count int, format string) string {
	var text strings.Builder
	for n := 1; n <= count; n++ {
		fmt.Fprintf(&text, format, n, n-1)
	}
	return text.String()
}

func TestRunawayAliasesAreRefusedInProportionToTheFile(t *testing.T) {
	const link = "  k%[1]d: &k%[1]d {<<: *k%[2]d, v%[1]d: 1}\n"
	for name, content := range map[string]string{
		"nested aliases":    "flagValues:\n  k0: &k0 [x]\n" + numbered(8, "  k%[1]d: &k%[1]d ["+strings.Repeat("*k%[2]d,", 9)+"]\n"),
		"chained merges":    "flagValues:\n  k0: &k0 {}\n" + numbered(2800, link),
		"a short chain":     "flagValues:\n  k0: &k0 {}\n" + numbered(300, link),
		"a chain used once": "x-chain:\n  k0: &k0 {}\n" + numbered(2800, link) + "flagValues: *k2800",
		"a long text":       "x-a: &a " + strings.Repeat("x", 100_000) + "\nflagValues:\n  a: [" + strings.Repeat("*a,", 2000) + "]",
		"a long key":        "x-a: &a " + strings.Repeat("x", 100_000) + "\nflagValues:\n  a: [" + strings.Repeat("{*a : 1},", 2000) + "]",
	} {
		var err error
		used := bytesAllocated(func() { _, err = read(t, 0, content) })
		require.ErrorContains(t, err, "with its aliases expanded the data is larger than the limit", name)
		assert.Less(t, used, 4<<20+300*len(content), name)
		t.Logf("%s: %d bytes allocated for a file of %d", name, used, len(content))
	}
}

func TestManyFlagsMayShareOneTemplate(t *testing.T) {
	rule := "{variation: 0, clauses: [{attribute: country, op: in, values: [fr, de, uk], negate: false}]}"
	set, err := read(t, 0, "x-base: &base {on: true, variations: [true, false], rules: ["+strings.Repeat(rule+",", 5)+"]}\nflags:\n"+
		numbered(2000, "  f%d: {<<: *base, version: %d}\n"))
	require.NoError(t, err)
	require.Len(t, set.Changes, 2000)
	assert.Equal(t, 5, strings.Count(string(set.Changes[1999].Object), "country"))
}

func TestALargeFileIsReadOnlyNowAndThen(t *testing.T) {
	const size = 13 << 20
	large := func(version int) string {
		return fmt.Sprintf(`{"segments": {"a": {"version": %d}}, "about": "%s"}`, version, strings.Repeat("x", size))
	}
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		link := func(target string) {
			require.NoError(t, os.Symlink(target, filepath.Join(dir, "new")))
			require.NoError(t, os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, "flags")))
		}
		save(t, filepath.Join(dir, "1"), large(1))
		save(t, filepath.Join(dir, "2"), large(2))
		link("1")
		a := start(t, file.Config{Paths: []string{filepath.Join(dir, "flags")}})
		a.Patience = 2 * time.Minute
		requireOneUpdate(t, a, 1)

		used := bytesAllocated(func() {
			for range 3 {
				require.NoError(t, a.Next().Err) // a None each minute
			}
		})
		assert.Equal(t, 3, used/size, "times read in three minutes")

		link("2") // of equal size and time
		requireOneUpdate(t, a, 2)
		if runtime.GOOS == "linux" {
			save(t, filepath.Join(dir, "2"), large(3)) // in place, with the time put back
			requireOneUpdate(t, a, 3)
		}
	})
}
