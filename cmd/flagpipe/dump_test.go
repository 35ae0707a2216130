package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/ldfiledata"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

// dumped gives a dump that can be compared with another.
func dumped(t *testing.T, args ...string) (stdout, stderr string) {
	return dumpedWithDate(t, append([]string{"--undated"}, args...)...)
}

func dumpedWithDate(t *testing.T, args ...string) (stdout, stderr string) {
	c := start(t, withKey, append([]string{"dump"}, args...)...)
	require.Zero(t, c.wait(), c.stderr.String())
	return c.stdout.String(), c.stderr.String()
}

func TestDumpIsSortedStableAndReadsBack(t *testing.T) {
	t.Parallel()
	server := relaytest.NewUpstream(t)
	server.DeleteFlag("a")
	server.Apply(
		pipeline.Put(pipeline.KindSegment, "s", 2, []byte(`{"version":2,"key":"s"}`)),
		pipeline.Put(pipeline.KindFlag, "b", 1, []byte(`{"variations":["<é>",12345678901234567890],"key":"b","offVariation":0}`)),
		pipeline.Put("widget", "w", 1, []byte(`{}`)))
	text, notes := dumped(t, "--base-url", server.URL())
	//nolint:testifylint // the order and the layout are what is tested
	assert.Equal(t, `{
  "x-flagpipe": {"checksum":"SUM"},
  "flags": {
    "b": {
      "key": "b",
      "offVariation": 0,
      "variations": [
        "<é>",
        12345678901234567890
      ]
    }
  },
  "segments": {
    "s": {
      "key": "s",
      "version": 2
    }
  }
}
`, regexp.MustCompile(`[0-9a-f]{32}`).ReplaceAllString(text, "SUM"))
	assert.Equal(t, "flagpipe: left out 1 item that a flag file cannot hold\n", notes)

	again, _ := dumped(t, "--poll-url", server.URL(), "--mode", "fdv1")
	assert.Equal(t, text, again)
	path := relaytest.SaveFile(t, text)
	whole, _ := dumped(t, "--file", path) // with the fields that this server left out
	assert.Contains(t, whole, "12345678901234567890")
	again, _ = dumped(t, "--file", relaytest.SaveFile(t, whole))
	assert.Equal(t, whole, again)

	client, err := ld.MakeCustomClient(sdkKey, ld.Config{
		DataSource: ldfiledata.DataSource().FilePaths(path),
		Events:     ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging(),
	}, time.Minute)
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Close()) }()
	value, err := client.StringVariation("b", ldcontext.New("user"), "")
	require.NoError(t, err)
	assert.Equal(t, "<é>", value)
}

func TestDumpPrefersLiveDataAndOwnsUpToTheCache(t *testing.T) {
	t.Parallel()
	server := relaytest.NewUpstream(t)
	args := []string{"--base-url", server.URL(), "--cache", filepath.Join(t.TempDir(), "flags.cache")}
	dumped(t, args...)
	server.SetFlag("b", []byte("1"))
	live, notes := dumped(t, args...)
	assert.Contains(t, live, `"b"`)
	assert.Empty(t, notes)

	server.Override(flagtest.Override{Hang: true})
	cached, notes := dumped(t, append(args, "--timeout", "1s")...)
	assert.Equal(t, live, cached)
	assert.Regexp(t, "^flagpipe: printing cached data, last confirmed at .*: no live data within 1s\n$", notes)
}

func TestDumpWithNoDataPrintsNothing(t *testing.T) {
	t.Parallel()
	server := relaytest.NewUpstream(t)
	server.Override(flagtest.Override{Status: 500})
	for want, args := range map[string][]string{
		"no live data within 1s: .*HTTP 500": {"dump", "--base-url", server.URL(), "--timeout", "1s"},
		"--timeout must be positive":         {"dump", "--base-url", server.URL(), "--timeout", "0"},
		"flags: invalid flag data: line 2":   {"dump", "--file", relaytest.SaveFile(t, "flags: [")},
	} {
		c := start(t, withKey, args...)
		assert.NotZero(t, c.wait())
		assert.Empty(t, c.stdout.String())
		assert.Regexp(t, want, c.stderr.String())
	}

	c := start(t, withKey, "dump", "--base-url", server.URL())
	c.interrupt()
	assert.Equal(t, 1, c.wait())
	assert.Empty(t, c.stdout.String())
}

func TestDumpFailsWhenRefusedThoughItHasACache(t *testing.T) {
	t.Parallel()
	server := relaytest.NewUpstream(t)
	args := []string{"--base-url", server.URL(), "--cache", filepath.Join(t.TempDir(), "flags.cache")}
	dumped(t, args...)
	refused := func(want string, more ...string) {
		t.Helper()
		c := start(t, withKey, slices.Concat([]string{"dump"}, args, more)...)
		assert.Equal(t, 1, c.wait(), more)
		assert.Empty(t, c.stdout.String())
		assert.Regexp(t, "^flagpipe: .*"+want+".*\n$", c.stderr.String())
	}
	for _, status := range []int{401, 403, 404} {
		server.Override(flagtest.Override{Status: status})
		for _, mode := range []string{"default", "streaming", "polling", "fdv1"} {
			refused(fmt.Sprint("HTTP ", status), "--mode", mode, "--timeout", "1h") // it must not wait
		}
	}

	server.Override(flagtest.Override{Status: 401, Header: flagtest.DirectiveHeader("3600")})
	refused("HTTP 401", "--timeout", "1h")

	server.Override(flagtest.Override{Status: 401})
	server.Override(flagtest.Override{Hang: true}, flagtest.Stream)
	refused("HTTP 401", "--timeout", "2s")

	for _, route := range []flagtest.Route{flagtest.Poll, flagtest.Stream} {
		server.Restore()
		server.Override(flagtest.Override{Status: 403}, route)
		_, notes := dumped(t, args...)
		assert.Empty(t, notes, "one way in is enough")
	}
}

func TestDumpPrintsACacheOffline(t *testing.T) {
	t.Parallel()
	server, cache := relaytest.NewUpstream(t), filepath.Join(t.TempDir(), "flags.cache")
	live, _ := dumped(t, "--base-url", server.URL()+"?filter=some", "--cache", cache)
	saved, requests := readFile(t, cache), len(server.Requests())

	c := start(t, environment{}, "dump", "--base-url", server.URL(), "--cache", cache, "--offline", "--undated")
	require.Zero(t, c.wait(), c.stderr.String())
	assert.Equal(t, live, c.stdout.String())
	assert.Regexp(t, `^flagpipe: printing cached data, last confirmed at \S+Z\n$`, c.stderr.String())
	assert.Equal(t, saved, readFile(t, cache))
	assert.Len(t, server.Requests(), requests)

	for path, want := range map[string]string{
		"":                                   "give --cache",
		cache + ".absent":                    "no cache file\n",
		relaytest.SaveFile(t, "flags: {}\n"): "not a flagpipe cache\n",
		relaytest.SaveFile(t, saved[:len(saved)-9]): "damaged",
	} {
		c := start(t, environment{}, "dump", "--cache", path, "--offline")
		assert.NotZero(t, c.wait())
		assert.Empty(t, c.stdout.String())
		assert.Contains(t, c.stderr.String(), want)
	}
}

func TestDumpWithOverrides(t *testing.T) {
	t.Parallel()
	server, cache := relaytest.NewUpstream(t), filepath.Join(t.TempDir(), "flags.cache")
	plain, _ := dumped(t, "--base-url", server.URL(), "--cache", cache)
	// Large enough that it is often read later than the data.
	good := relaytest.SaveFile(t, strings.Repeat("# a comment\n", 100_000)+"flagValues: {a: 4242}")
	broken := relaytest.SaveFile(t, "flagValues: {a: [")
	for _, source := range [][]string{
		{"--base-url", server.URL(), "--cache", cache}, {"--cache", cache, "--offline"}, {"--file", relaytest.SaveFile(t, plain)},
	} {
		text, notes := dumped(t, append(source, "--overrides", good)...)
		assert.Contains(t, notes, "flagpipe: the output has 1 override in it, marked")
		assert.Contains(t, text, "4242", source)
		text, notes = dumped(t, append(source, "--overrides", good+".absent")...)
		assert.NotContains(t, notes, "override")
		assert.Equal(t, plain, text, source)

		c := start(t, withKey, slices.Concat([]string{"dump", "--overrides", broken}, source)...)
		assert.Equal(t, 1, c.wait(), source)
		assert.Empty(t, c.stdout.String())
		assert.Contains(t, c.stderr.String(), "flagpipe: overrides: "+broken)
	}
}

func TestAnOverrideThatAnSDKCannotParseBreaksTheFile(t *testing.T) {
	t.Parallel()
	path := relaytest.SaveFile(t, "flagValues: {kill: false}\nflags: {a: {on: \"false\"}}")
	c := start(t, environment{}, "dump", "--file", path, "--overrides", path)
	assert.Equal(t, 1, c.wait())
	assert.Contains(t, c.stderr.String(), `line 2: "a" in "flags" is refused: "on" must be true or false`)
}

func TestDumpOwnsUpToARelayThatIsCutOff(t *testing.T) {
	t.Parallel()
	server := relaytest.NewUpstream(t)
	header := http.Header{}
	freshness.Report{Provenance: pipeline.Provenance{ConfirmedAt: time.Now().Add(-time.Hour)}, CutOff: true}.SetHeader(header)
	server.Override(flagtest.Override{Header: header})
	text, notes := dumped(t, "--base-url", server.URL(), "--timeout", "2s")
	assert.Contains(t, text, `"a"`)
	assert.Regexp(t, "^flagpipe: printing data that may be stale: .*cut off", notes)
}

func TestDumpIsDatedOnlyByAServer(t *testing.T) {
	t.Parallel()
	readBack := func(text string) pipeline.Provenance {
		set, err := file.Read(t.Context(), strings.NewReader(text), file.ReadOptions{})
		require.NoError(t, err)
		return set.Provenance
	}
	live, _ := dumpedWithDate(t, "--base-url", relaytest.NewUpstream(t).URL())
	assert.WithinDuration(t, time.Now(), readBack(live).ConfirmedAt, time.Minute)
	again, _ := dumpedWithDate(t, "--file", relaytest.SaveFile(t, live), "--compact")
	assert.Equal(t, readBack(live).ConfirmedAt, readBack(again).ConfirmedAt)

	for _, content := range []string{"flagValues: {a: 1}", strings.Replace(live, `"a": {`, `"edited": {`, 1)} {
		text, _ := dumpedWithDate(t, "--file", relaytest.SaveFile(t, content))
		assert.Equal(t, pipeline.Unconfirmed, readBack(text).Trust)
	}
}

func TestDumpThroughARelaySaysThatItHasOverrides(t *testing.T) {
	t.Parallel()
	server, header := relaytest.NewUpstream(t), http.Header{}
	server.Apply(pipeline.Change{Item: label.Marked(store.FlagValue("a", []byte("4242")).Item, []byte(`{"version":7}`), label.FirstRaised)})
	freshness.Report{Provenance: pipeline.Provenance{ConfirmedAt: time.Now(), OverriddenAt: time.Now()}}.SetHeader(header)
	server.Override(flagtest.Override{Header: header})
	text, notes := dumpedWithDate(t, "--base-url", server.URL())
	assert.Contains(t, notes, "the output has 1 override in it")
	assert.Contains(t, text, `"overrides":[{"kind":"flag","key":"a","server":{"version":7}}]`)
	assert.Contains(t, text, "4242")

	text, notes = dumpedWithDate(t, "--base-url", server.URL(), "--overrides", relaytest.SaveFile(t, "{}"))
	assert.NotContains(t, text, "4242", "a draft takes their place")
	assert.Contains(t, notes, `the relay overrides the flag "a", and this file does not`)
}

func TestDumpToAFile(t *testing.T) {
	t.Parallel()
	server, target := relaytest.NewUpstream(t), relaytest.SaveFile(t, "old")
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(target, link))
	args := []string{"dump", "--base-url", server.URL(), "--compact", "-o", link}

	assert.Equal(t, 1, start(t, environment{sdkKey: "wrong"}, args...).wait())
	for _, input := range []string{"--cache", "--key-file"} {
		c := start(t, withKey, append(args, input, target)...)
		assert.Equal(t, 2, c.wait())
		assert.Contains(t, c.stderr.String(), "-o would overwrite the file of "+input)
	}
	require.ErrorIs(t, replaceFile(link, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return io.ErrShortWrite
	}), io.ErrShortWrite)
	assert.Equal(t, "old", readFile(t, target))

	printed, _ := dumped(t, args[1:]...)
	assert.Empty(t, printed)
	indented, _ := dumped(t, "--base-url", server.URL(), "-o", "-")
	assert.Equal(t, strings.Join(strings.Fields(indented), "")+"\n", readFile(t, target))
	entries, err := os.ReadDir(filepath.Dir(target))
	require.NoError(t, err)
	require.Len(t, entries, 1, "no temporary file is left")
	info, err := entries[0].Info()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	dumped(t, "--base-url", server.URL(), "-o", target+".new")
	assert.Equal(t, indented, readFile(t, target+".new"))
	c := start(t, withKey, "dump", "--base-url", server.URL(), "-o", t.TempDir())
	assert.Equal(t, 1, c.wait())
	assert.Contains(t, c.stderr.String(), "is a directory")
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
