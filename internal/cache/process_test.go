//go:build unix

package cache

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

// These tests start the test binary again, as a writer that meets a fate.

const items = 2000

func TestMain(m *testing.M) {
	fate := os.Getenv("CACHE_TEST_FATE")
	if fate == "" {
		os.Exit(m.Run())
	}
	var err error
	switch {
	case fate == "full disk":
		err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100_000, Max: 100_000})
	case fate == "read-only folder" && os.Getuid() == 0:
		err = syscall.Setuid(65534) // no mode binds root
	}
	changes := make([]pipeline.Change, items)
	for i := range changes {
		changes[i] = pipeline.Put(pipeline.KindFlag, fmt.Sprint(i), 1, []byte(`"`+strings.Repeat("x", 1000)+`"`))
	}
	for data := snapshotOf(changes); err == nil; {
		err = File{Path: "flags.cache", Scope: "production"}.Write(data, pipeline.Selector{}, time.Now())
		fmt.Println(err)
	}
}

// startWriter returns the outcome of the writer's first write.
func startWriter(t *testing.T, f File, fate string) (outcome string, kill func()) {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Dir, cmd.Env = filepath.Dir(f.Path), append(os.Environ(), "CACHE_TEST_FATE="+fate)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	outcome, err = bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	return outcome, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

func TestWritersKilledAtAnyMomentLeaveAWholeFile(t *testing.T) {
	f, random := newFile(t), rand.New(rand.NewPCG(1, 1))
	for range 8 {
		first, killFirst := startWriter(t, f, "killed")
		second, killSecond := startWriter(t, f, "killed")
		time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond) // picks the moment
		killFirst()
		killSecond()
		require.Equal(t, "<nil>\n<nil>\n", first+second)
		set, err := f.Read(0)
		require.NoError(t, err)
		require.Len(t, set.Changes, items)
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	for fate, want := range map[string]error{"full disk": syscall.EFBIG, "read-only folder": syscall.EACCES} {
		f := newFile(t)
		dir := filepath.Dir(f.Path)
		require.NoError(t, f.Write(snapshotOf(version1Items), pipeline.Selector{}, time.Now()))
		if fate == "read-only folder" {
			require.NoError(t, os.Chmod(dir, 0o555))
		}
		outcome, kill := startWriter(t, f, fate)
		kill()
		require.NoError(t, os.Chmod(dir, 0o700))

		assert.Contains(t, outcome, want.Error())
		assert.Equal(t, []string{"flags.cache"}, namesIn(t, dir))
		set, err := f.Read(0)
		require.NoError(t, err)
		assert.ElementsMatch(t, version1Items, set.Changes)
	}
}

func TestAPathThatIsNotAFileIsLeftAlone(t *testing.T) {
	pipe := newFile(t)
	require.NoError(t, syscall.Mkfifo(pipe.Path, 0o600))
	for _, f := range []File{pipe, {Path: t.TempDir()}} {
		_, err := f.Read(0)
		require.ErrorIs(t, err, errNotRegular)
		require.ErrorIs(t, f.Write(snapshotOf(nil), pipeline.Selector{}, time.Now()), errNotRegular)
	}
}
