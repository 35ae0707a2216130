package main

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/ldfiledata"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

func dumped(t *testing.T, args ...string) (stdout, stderr string) {
	c := start(t, withKey, append([]string{"dump"}, args...)...)
	require.Zero(t, c.wait(), c.stderr.String())
	return c.stdout.String(), c.stderr.String()
}

func TestDumpIsSortedStableAndReadsBack(t *testing.T) {
	t.Parallel()
	server := newServer(t)
	server.DeleteFlag("a")
	server.Apply(
		pipeline.Put(pipeline.KindSegment, "s", 2, []byte(`{"version":2,"key":"s"}`)),
		pipeline.Put(pipeline.KindFlag, "b", 1, []byte(`{"variations":["<é>",12345678901234567890],"key":"b","offVariation":0}`)),
		pipeline.Put("widget", "w", 1, []byte(`{}`)))
	text, notes := dumped(t, "--base-url", server.URL())
	//nolint:testifylint // the order and the layout are what is tested
	assert.Equal(t, `{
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
`, text)
	assert.Equal(t, "flagpipe: left out 1 item that a flag file cannot hold\n", notes)

	path := saveFile(t, text)
	for _, args := range [][]string{{"--poll-url", server.URL(), "--mode", "fdv1"}, {"--file", path}} {
		again, _ := dumped(t, args...)
		assert.Equal(t, text, again)
	}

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
	server := newServer(t)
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
	server := newServer(t)
	server.Override(flagtest.Override{Status: 500})
	for want, args := range map[string][]string{
		"no live data within 1s: .*HTTP 500": {"dump", "--base-url", server.URL(), "--timeout", "1s"},
		"--timeout must be positive":         {"dump", "--base-url", server.URL(), "--timeout", "0"},
		"flags: invalid flag data: line 2":   {"dump", "--file", saveFile(t, "flags: [")},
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
