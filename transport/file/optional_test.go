package file_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// requireNoItems wants an empty Full within the given time.
func requireNoItems(t *testing.T, a *testkit.Attempt, within time.Duration) {
	t.Helper()
	began := time.Now()
	r := a.Next()
	require.NoError(t, r.Err)
	require.Equal(t, "full", describe(r.Data))
	require.LessOrEqual(t, time.Since(began), within)
}

func TestTheLifeOfAnOptionalFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "no-folder-yet", "overrides")
		a := start(t, file.Config{Paths: []string{path}, Optional: true})
		requireNoItems(t, a, 0)

		for _, lifted := range []string{"", " \n", "\uFEFF", "---\n", "# flags:\n#   a: {}\n", "flags:\n#  a: {}\n", "{}", "x-off: &off {on: false}\n"} {
			save(t, path, atVersion(1))
			requireOneUpdate(t, a, 1)
			save(t, path, lifted)
			requireNoItems(t, a, 2*time.Second)
		}

		save(t, path, atVersion(1))
		requireOneUpdate(t, a, 1)
		save(t, path, "")
		a.Quiet(900 * time.Millisecond) // a save that truncates lifts nothing
		save(t, path, atVersion(2))
		requireOneUpdate(t, a, 2)

		for _, broken := range []string{"flags: [", "a: true"} {
			save(t, path, broken)
			r := a.Next()
			require.ErrorIs(t, r.Err, pipeline.ErrInvalidData)
			assert.Nil(t, r.Data)
		}

		require.NoError(t, os.Remove(path))
		requireNoItems(t, a, 2*time.Second)
	})
}

func TestAnOptionalKeyOfAConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		mount := func(revision string) {
			require.NoError(t, os.MkdirAll(filepath.Join(dir, revision), 0o700))
			require.NoError(t, os.Symlink(revision, filepath.Join(dir, "..data_tmp")))
			require.NoError(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		}
		path := filepath.Join(dir, "overrides")
		mount("..1")
		a := start(t, file.Config{Paths: []string{path}, Optional: true})
		requireNoItems(t, a, 0)

		save(t, filepath.Join(dir, "..2", "overrides"), atVersion(1))
		mount("..2")
		require.NoError(t, os.Symlink("..data/overrides", path))
		requireOneUpdate(t, a, 1)

		mount("..3") // the key is gone, and its link dangles
		requireNoItems(t, a, 2*time.Second)
	})
}

func TestANewOptionalFileIsDeliveredAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, began := t.TempDir(), time.Now()
		path := filepath.Join(dir, "overrides")
		save(t, path, atVersion(1))
		require.NoError(t, os.Chtimes(path, began, began))
		a := start(t, file.Config{Paths: []string{filepath.Join(dir, "missing"), path}, Optional: true})
		assert.Equal(t, `full segment/a:1={"version":1}`, describe(a.Next().Data))
		assert.Zero(t, time.Since(began))
	})
}

func TestAnOptionalFileThatCannotBeReadIsAnError(t *testing.T) {
	require.ErrorContains(t, start(t, file.Config{Paths: []string{t.TempDir()}, Optional: true}).Next().Err, "not a regular file")
}
