package keyfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

const (
	oldKey = "sdk-11111111-aaaa-4aaa-8aaa-111111111111"
	newKey = "sdk-22222222-bbbb-4bbb-8bbb-222222222222"
)

// followedKeys follow a file, on synctest's clock.
type followedKeys struct {
	*Keys
	t    *testing.T
	logs testkit.Logs

	mu            sync.Mutex
	upstreamMoves []bool // one for each change
}

func followKeys(t *testing.T, path string) *followedKeys {
	keys, err := Open(t.Context(), path)
	require.NoError(t, err)
	f := &followedKeys{Keys: keys, t: t}
	go keys.Follow(t.Context(), f.logs.Logger(), func(upstreamToo bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.upstreamMoves = append(f.upstreamMoves, upstreamToo)
	})
	synctest.Wait()
	return f
}

func (f *followedKeys) changes() []bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.upstreamMoves)
}

// save writes the file in place, and then waits.
func (f *followedKeys) save(content string, wait time.Duration) {
	require.NoError(f.t, os.WriteFile(f.path, []byte(content), 0o600))
	time.Sleep(wait)
	synctest.Wait()
}

func TestAKeyFileAsPeopleSaveIt(t *testing.T) {
	for name, content := range map[string]string{
		"plain":               "one\ntwo\n",
		"no final line break": "one\ntwo",
		"carriage returns":    "one\rtwo\r",
		"Notepad":             "\ufeffone\r\ntwo\r\n",
		"PowerShell":          "\xff\xfeo\x00n\x00e\x00\r\x00\n\x00t\x00w\x00o\x00\r\x00\n\x00",
		"pasted":              "\n  one \u00a0\n\n\ttwo\none\n\n",
		"with comments":       "# new in May\none\n#zero\ntwo\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			assert.Equal(t, []string{"one", "two"}, followKeys(t, relaytest.SaveFile(t, content)).Accepted(), name)
		})
	}
}

func TestARelaysOwnKeysMayHaveAnyForm(t *testing.T) {
	keys := []string{"local", "q3Zx+Vb/8mT0aK1yLw9RcE5uHn2s7JdPoIgF4vBkM6A=", "q3Zx-Vb_8mT0aK1yLw9RcE==", "p@ss:w0rd!", "team-sdk-key.2"}
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, keys, followKeys(t, relaytest.SaveFile(t, strings.Join(keys, "\n"))).Accepted())
	})
}

func TestABadKeyFileKeepsTheLastKeys(t *testing.T) {
	for content, want := range map[string]string{
		"":                                    "it holds no key",
		"\ufeff\r\n# " + newKey:               "it holds no key",
		"\x00\x00\x00\x00":                    "line 1 is not a key",
		"\n\"" + newKey + "\"\n":              "line 2 is not a key",
		"LD_SDK_KEY=" + newKey + "\n":         "line 1 is not a key, but sets a variable",
		"SDK_KEY=" + newKey + "\n":            "line 1 is not a key, but sets a variable",
		"export X=" + newKey + "\n":           "line 1 is not a key, but sets a variable",
		"ld.sdkKey = '" + newKey + "'\n":      "line 1 is not a key, but sets a variable",
		oldKey + "\nprod=local\n":             "line 2 is not a key, but sets a variable",
		"SDK_KEY=\n":                          "line 1 is not a key, but sets a variable",
		"LAUNCHDARKLY_SERVER_KEY=\n":          "line 1 is not a key, but sets a variable",
		"key:" + newKey + "\n":                "line 1 is not a key",
		newKey + "," + oldKey + "\n":          "line 1 is not a key",
		newKey + ";\n":                        "line 1 is not a key",
		newKey + `\n`:                         "line 1 is not a key",
		"${LD_SDK_KEY}\n":                     "line 1 is not a key",
		"<your-key>\n":                        "line 1 is not a key",
		newKey + " " + oldKey + "\n":          "line 1 is not a key",
		newKey[:20]:                           "line 1 looks half-saved",
		newKey + "\n" + oldKey[:39]:           "line 2 looks half-saved",
		strings.Repeat("k", maxKeyFileSize+1): "larger than the limit",
	} {
		synctest.Test(t, func(t *testing.T) {
			f := followKeys(t, relaytest.SaveFile(t, oldKey))
			f.save(content, 6*time.Minute)
			assert.Equal(t, []string{oldKey}, f.Accepted())
			assert.Empty(t, f.changes())
			require.ErrorContains(t, f.Fault(), want)
			assert.Len(t, f.logs.With(want), 2, "a warning, and a reminder")
			assert.NotRegexp(t, "sdk-[12]", f.logs.String())

			f.save(newKey, 2*time.Second)
			assert.Equal(t, newKey, f.Upstream())
			require.NoError(t, f.Fault())
			assert.Len(t, f.logs.With("key file usable again"), 1)
		})
	}
}

func TestARotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := followKeys(t, relaytest.SaveFile(t, oldKey))
		f.save(oldKey+"\n"+newKey, 2*time.Second)
		assert.Equal(t, []string{oldKey, newKey}, f.Accepted())
		f.save(newKey+"\n"+oldKey, 2*time.Second)
		assert.Equal(t, newKey, f.Upstream())
		f.save(newKey, 4*time.Second)
		assert.Equal(t, []string{newKey, oldKey}, f.Accepted(), "the writer may only have paused")
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{newKey}, f.Accepted())
		assert.Equal(t, []bool{false, true, false}, f.changes())
		assert.Empty(t, f.logs.Warnings())
	})
}

func TestASaveThatPausesAtAnyByteLosesNoKey(t *testing.T) {
	const content = newKey + "\r\n" + oldKey + "\r\n"
	synctest.Test(t, func(t *testing.T) {
		f := followKeys(t, relaytest.SaveFile(t, oldKey))
		for cut := range len(content) {
			f.save(content[:cut], 4*time.Second)
			require.Contains(t, f.Accepted(), oldKey, cut)
			require.Subset(t, []string{newKey, oldKey}, f.Accepted(), cut)
		}
		assert.Equal(t, []bool{true}, f.changes())
	})
}

func TestAKeyFileCaughtMidSaveAtTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := relaytest.SaveFile(t, newKey[:9])
		time.AfterFunc(500*time.Millisecond, func() { assert.NoError(t, os.WriteFile(path, []byte(newKey), 0o600)) })
		assert.Equal(t, []string{newKey}, followKeys(t, path).Accepted())
	})
}

func TestAKeyFileBehindASwappedLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := filepath.Join(t.TempDir(), "key")
		require.NoError(t, os.Symlink(relaytest.SaveFile(t, oldKey), link))
		f := followKeys(t, link)

		require.NoError(t, os.Remove(link))
		time.Sleep(time.Minute)
		require.ErrorIs(t, f.Fault(), os.ErrNotExist)
		assert.Equal(t, oldKey, f.Upstream())

		require.NoError(t, os.Symlink(relaytest.SaveFile(t, newKey), link))
		time.Sleep(2 * time.Second)
		assert.Equal(t, newKey, f.Upstream())
	})
}
