package cache

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// The version 1 file must open in every release. Never write it again.
const version1 = "testdata/version-1.cache"

var version1Items = []pipeline.Change{
	pipeline.Put(pipeline.KindFlag, "new-checkout", 12, []byte(`{"key":"new-checkout","on":true,"version":12}`)),
	pipeline.Put(pipeline.KindSegment, "café-goers", 300, []byte(`{"included":["zoë"]}`)),
	pipeline.Put("widget", "", -1, []byte(`[]`)),
}

func snapshotOf(changes []pipeline.Change) *store.Snapshot {
	return new(store.Snapshot).Apply(pipeline.ChangeSet{Intent: pipeline.Full, Changes: changes})
}

func dated(changes []pipeline.Change, at time.Time) *store.Snapshot {
	return new(store.Snapshot).Apply(pipeline.ChangeSet{Intent: pipeline.Full, Changes: changes, Provenance: pipeline.Provenance{Trust: pipeline.Copied, ConfirmedAt: at}})
}

func newFile(t *testing.T) File {
	return File{Path: filepath.Join(t.TempDir(), "flags.cache"), Scope: "production"}
}

func TestVersion1AlwaysOpens(t *testing.T) {
	set, err := File{Path: version1, Scope: "production"}.Read(0)
	require.NoError(t, err)
	assert.Equal(t, pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: version1Items, Selector: pipeline.Selector{State: "(p:example:42)", Version: 42},
		Provenance: pipeline.Provenance{Trust: pipeline.Copied, ConfirmedAt: time.Date(2026, 1, 2, 15, 4, 5, 6, time.UTC).Local()},
	}, set)
}

func TestVersion2AlwaysOpens(t *testing.T) {
	noon := time.Date(2026, 1, 2, 12, 0, 0, 6, time.UTC).Local()
	want := pipeline.Provenance{Environment: "6a1f", Trust: pipeline.Copied, ConfirmedAt: noon, Revision: 42, LoweredAt: noon.Add(-time.Hour), Traced: true}
	set, err := File{Path: "testdata/version-2.cache", Scope: "production"}.Read(0)
	require.NoError(t, err)
	assert.ElementsMatch(t, version1Items, set.Changes)
	assert.Equal(t, pipeline.Selector{State: "(p:example:42)", Version: 42}, set.Selector)
	assert.Equal(t, want, set.Provenance)
}

func decodeBytes(content []byte) (header, []pipeline.Change, error) {
	return decode(bytes.NewReader(content), int64(len(content)), func(header) error { return nil })
}

func TestEveryCutAndEveryFlippedBitIsNoticed(t *testing.T) {
	whole, err := os.ReadFile(version1)
	require.NoError(t, err)
	for n := range whole {
		_, _, err := decodeBytes(whole[:n])
		require.ErrorContains(t, err, "damaged", "cut at %d", n)
		for bit := range 8 {
			altered := slices.Clone(whole)
			altered[n] ^= 1 << bit
			_, _, err := decodeBytes(altered)
			require.Error(t, err, "bit %d of byte %d", bit, n)
		}
	}
	_, _, err = decodeBytes(append(whole, '\n'))
	require.ErrorContains(t, err, "damaged")
}

// The target mends the checksum, so that the search gets past it.
func FuzzCache(f *testing.F) {
	whole, err := os.ReadFile(version1)
	require.NoError(f, err)
	f.Add(whole[:len(whole)-checksumSize])
	f.Fuzz(func(t *testing.T, body []byte) {
		h, changes, err := decodeBytes(binary.BigEndian.AppendUint32(slices.Clone(body), crc32.Checksum(body, castagnoli)))
		if err != nil {
			require.Regexp(t, "^(damaged|unknown format version)", err.Error())
			return
		}
		var rewritten bytes.Buffer
		require.NoError(t, encode(&rewritten, h, snapshotOf(changes).Diff(nil)))
		again, changesAgain, err := decodeBytes(rewritten.Bytes())
		require.NoError(t, err)
		require.Equal(t, h.selector, again.selector)
		require.ElementsMatch(t, snapshotOf(changes).Diff(nil), changesAgain)
	})
}

func TestWhichFileAWriteReplaces(t *testing.T) {
	for name, test := range map[string]struct {
		ahead    time.Duration
		cut      bool
		replaced bool
	}{
		"an earlier one":                         {ahead: -time.Second, replaced: true},
		"not a later one":                        {ahead: time.Second},
		"one from before the clock was set back": {ahead: 6 * time.Hour, replaced: true},
		"a later one that is cut":                {ahead: time.Second, cut: true, replaced: true},
		"one from a clock far out":               {ahead: 48 * time.Hour, replaced: true},
	} {
		f, now := newFile(t), time.Now().Add(-time.Minute)
		require.NoError(t, f.Write(dated(version1Items, now.Add(test.ahead)), pipeline.Selector{State: "theirs"}, time.Time{}))
		if test.cut {
			require.NoError(t, os.Truncate(f.Path, 100))
		}
		require.NoError(t, f.Write(dated(nil, now), pipeline.Selector{State: "ours"}, time.Time{}))
		set, err := f.Read(0)
		require.NoError(t, err)
		assert.Equal(t, test.replaced, set.Selector.State == "ours", name)
	}
}

func TestAFileThatIsNoCacheIsKept(t *testing.T) {
	for _, content := range []string{"flags: {}\n", "{}", "fla: 1"} {
		f := newFile(t)
		require.NoError(t, os.WriteFile(f.Path, []byte(content), 0o600))
		for range 2 {
			require.NoError(t, f.Write(snapshotOf(nil), pipeline.Selector{}, time.Now()))
		}
		_, err := f.Read(0)
		require.NoError(t, err)
		kept, err := filepath.Glob(f.Path + ".kept-*")
		require.NoError(t, err)
		require.Len(t, kept, 1, content)
		got, err := os.ReadFile(kept[0])
		require.NoError(t, err)
		assert.Equal(t, content, string(got))
	}
}

func TestOnlyOldTemporaryFilesOfOursAreRemoved(t *testing.T) {
	f := newFile(t)
	dir := filepath.Dir(f.Path)
	for name, age := range map[string]time.Duration{".flags.cache.tmp-1": time.Hour, ".flags.cache.tmp-2": 0, "notes": time.Hour} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		require.NoError(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-age)))
	}
	require.NoError(t, f.Write(snapshotOf(nil), pipeline.Selector{}, time.Now()))
	assert.Equal(t, []string{".flags.cache.tmp-2", "flags.cache", "notes"}, namesIn(t, dir))
}

func namesIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
