package file_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// saved is the time of every file in these tests, so that only content can tell saves apart.
var saved = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)

func save(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	require.NoError(t, os.Chtimes(path, saved, saved))
}

func start(t *testing.T, cfg file.Config) *testkit.Attempt {
	source, err := file.New(cfg)
	require.NoError(t, err)
	return testkit.Start(t, source, "")
}

func atVersion(n int) string { return fmt.Sprintf("segments:\n  a: {version: %d}\n", n) }

// requireOneUpdate wants the item at version n within two seconds, and then nothing more.
func requireOneUpdate(t *testing.T, a *testkit.Attempt, n int) {
	t.Helper()
	began := time.Now()
	r := a.Next()
	require.NoError(t, r.Err)
	require.Equal(t, fmt.Sprintf(`full segment/a:%d={"version":%[1]d}`, n), describe(r.Data))
	require.LessOrEqual(t, time.Since(began), 2*time.Second)
	a.Quiet(10*time.Second + time.Millisecond)
}

func watching(t *testing.T, name string, test func(t *testing.T, a *testkit.Attempt, path string)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "flags")
			save(t, path, atVersion(1))
			a := start(t, file.Config{Paths: []string{path}})
			requireOneUpdate(t, a, 1)
			test(t, a, path)
		})
	})
}

func TestWaysOfSaving(t *testing.T) {
	watching(t, "in place, with equal size and time", func(t *testing.T, a *testkit.Attempt, path string) {
		save(t, path, atVersion(2))
		requireOneUpdate(t, a, 2)
	})

	watching(t, "by rename, with a moment when there is no file", func(t *testing.T, a *testkit.Attempt, path string) {
		save(t, path+".new", atVersion(2))
		require.NoError(t, os.Rename(path, path+"~"))
		a.Quiet(600 * time.Millisecond)
		require.NoError(t, os.Rename(path+".new", path))
		requireOneUpdate(t, a, 2)
	})

	watching(t, "slowly, through states that are valid by themselves", func(t *testing.T, a *testkit.Attempt, path string) {
		content := ""
		for _, part := range []string{"", "flags: {}\n", "segments:\n", "  a:\n", "    version: 2", "2\n"} {
			a.Quiet(700 * time.Millisecond)
			content += part
			save(t, path, content)
		}
		requireOneUpdate(t, a, 22)
	})

	watching(t, "by a swapped link, as in a ConfigMap", func(t *testing.T, a *testkit.Attempt, path string) {
		in := func(name string) string { return filepath.Join(filepath.Dir(path), name) }
		require.NoError(t, os.Remove(path))
		require.NoError(t, os.Symlink("..data/flags", path))
		for n := 2; n < 6; n++ {
			save(t, in(fmt.Sprintf("..%d/flags", n)), atVersion(n))
			require.NoError(t, os.Symlink(fmt.Sprint("..", n), in("..data_tmp")))
			require.NoError(t, os.Rename(in("..data_tmp"), in("..data")))
			require.NoError(t, os.RemoveAll(in(fmt.Sprint("..", n-1))))
			requireOneUpdate(t, a, n)
		}
	})

	watching(t, "with no change, which gives only a None each minute", func(t *testing.T, a *testkit.Attempt, path string) {
		save(t, path, atVersion(1))
		a.Quiet(49 * time.Second)
		assert.Equal(t, "none", describe(a.Next().Data))
	})
}

func TestAFileThatGoesBadIsReportedOnceAndVouchesForNothing(t *testing.T) {
	watching(t, "missing, then invalid, then as it was", func(t *testing.T, a *testkit.Attempt, path string) {
		require.NoError(t, os.Remove(path))
		r := a.Next()
		require.ErrorIs(t, r.Err, fs.ErrNotExist)
		require.ErrorContains(t, r.Err, path)
		assert.Nil(t, r.Data)
		a.Quiet(2 * time.Minute)

		save(t, path, "")
		require.ErrorIs(t, a.Next().Err, pipeline.ErrInvalidData)
		save(t, path, atVersion(1))
		requireOneUpdate(t, a, 1)
	})
}

func TestASaveUnderWayAtTheStartIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "flags")
		save(t, path, "flags: {}\n")
		require.NoError(t, os.Chtimes(path, time.Now(), time.Now()))
		a := start(t, file.Config{Paths: []string{path}})
		a.Quiet(600 * time.Millisecond)
		save(t, path, atVersion(1))
		requireOneUpdate(t, a, 1)
	})
}

func TestAFlagAppendedWithoutIndentingIsWarnedOf(t *testing.T) {
	path := filepath.Join(t.TempDir(), "flags")
	save(t, path, "x-notes: none\nflagValues:\n  a: true\nkill-switch: true\n")
	a := start(t, file.Config{Paths: []string{path}})
	require.Len(t, a.Next().Data.Changes, 1)
	assert.Regexp(t, `ignoring a top-level name.*kill-switch.* count=1`, a.Logs.String())
}

func TestASectionIndentedByMistakeIsWarnedOf(t *testing.T) {
	path := filepath.Join(t.TempDir(), "flags")
	save(t, path, "flagValues:\n  a: true story\n  segments:\n    beta: {version: 1}\n")
	a := start(t, file.Config{Paths: []string{path}})
	require.Len(t, a.Next().Data.Changes, 2)
	assert.Regexp(t, `indented by mistake.*name=segments under=flagValues`, a.Logs.String())
}

func TestAFolderIsNotAFlagFile(t *testing.T) {
	require.ErrorContains(t, start(t, file.Config{Paths: []string{t.TempDir()}}).Next().Err, "not a regular file")
}

func TestABadConfigIsRefused(t *testing.T) {
	for _, cfg := range []file.Config{{}, {Paths: []string{"a", ""}}, {Paths: []string{"a"}, MaxBytes: -1}} {
		_, err := file.New(cfg)
		assert.Error(t, err)
	}
}
