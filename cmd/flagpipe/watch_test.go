package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

var (
	clock = regexp.MustCompile(`(?m)^\d\d:\d\d:\d\d\.\d\d\d  | for \d+s, until \d\d:\d\d:\d\d`)
	// Where these lines come depends on the backoff's jitter.
	retries = regexp.MustCompile(`.*(error: |refresh asked for).*\n`)
)

func TestDemo(t *testing.T) {
	t.Parallel()
	c := start(t, environment{}, "demo")
	require.Zero(t, c.wait(), c.stderr.String())
	text := clock.ReplaceAllString(c.stdout.String(), "")
	opening, rest, _ := strings.Cut(text, "valid         stream       flag new-checkout changed (version 2)\n")
	overridesReadFirst := `initializing  poll         starting
valid         poll         flag banner added (version 1)
valid         poll         flag new-checkout added (version 1)
valid         poll         ready
valid         stream       taking over from poll
`
	pollAnsweredFirst := `initializing  poll         starting
initializing  stream       taking over from poll
valid         stream       flag banner added (version 1)
valid         stream       flag new-checkout added (version 1)
valid         poll         ready
`
	assert.Contains(t, []string{overridesReadFirst, pollAnsweredFirst}, opening)
	assert.Equal(t, `valid         fdv1-poll    fallback: the server ordered FDv1
valid         fdv1-poll    flag banner changed (version 2)
valid         stream       recovery: the TTL is up, back to FDv2
valid         stream       flag banner changed (version 3)
interrupted   overrides    overrides: flag new-checkout overridden
interrupted   overrides    overrides: flag new-checkout lifted
valid         stream       delivering again
off           -            stopped
`, retries.ReplaceAllString(rest, ""))
	assert.Regexp(t, "(?s)HTTP 503.*refresh asked for", text)
	assert.Empty(t, c.stderr.String())
}

func TestTimeline(t *testing.T) {
	t.Parallel()
	server := relaytest.NewUpstream(t)
	for i := range 99 {
		server.SetFlag(fmt.Sprint(i), []byte("1"))
	}
	server.Override(flagtest.Override{Status: 403}, flagtest.Stream)
	c := start(t, environment{sdkKey: sdkKey, colour: true}, "watch", "--stream-url", server.URL(), "--poll-interval", "10ms")
	c.await("failover from stream")
	c.await("delivering again")
	server.SetFlag("evil\x1b[2J\n\u202e", []byte("1"))
	server.DeleteFlag("a")
	c.await("flag a deleted (version 1)")
	c.interrupt()
	require.Zero(t, c.wait())

	text := c.stdout.String()
	assert.Contains(t, text, "100 items added")
	assert.Contains(t, text, "stream       error: "+server.URL()+"/sdk/stream: HTTP 403")
	assert.Contains(t, text, `flag evil\x1b[2J\n\u202e added`)
	assert.Contains(t, text, "\x1b[32mvalid")
	assert.Less(t, strings.Count(text, "\n"), 15)
}

func TestJSONLines(t *testing.T) {
	t.Parallel()
	server := relaytest.NewUpstream(t)
	c := start(t, withKey, "watch", "--json", "--verbose", "--base-url", server.URL(), "--mode", "streaming", "--fdv1", "none")
	testkit.Await(t, "the stream", func() bool { return server.Streams() == 1 })
	server.Apply(pipeline.Delete(pipeline.KindFlag, "a", 2), pipeline.Put(pipeline.KindSegment, "s\u009b", 3, []byte(`{"x":1}`)))
	server.FallBack(time.Hour)
	c.await(`"fallback":true`)
	c.interrupt()
	require.Zero(t, c.wait())

	varying := regexp.MustCompile(`"(time|recoversAt|error)":"[^"]+"|("selector":")\w+:`)
	lines := strings.Split(varying.ReplaceAllString(c.stdout.String(), "$1$2"), "\n")
	assert.Equal(t, []string{
		`{time,"state":"valid","ready":true,"source":"stream","fallback":false,"selector":"2","changes":[` +
			`{"kind":"flag","key":"a","version":1,"deleted":true},{"kind":"segment","key":"s\u009b","version":3,"object":{"x":1}}]}`,
		`{time,"state":"interrupted","ready":true,"source":"","fallback":true,recoversAt,error,"selector":"2","changes":[]}`,
		`{time,"state":"off","ready":true,"source":"","fallback":false,error,"selector":"2","changes":[]}`,
		"",
	}, lines[3:])
	assert.Contains(t, c.stderr.String(), "source starting")
}

func TestWatchingFiles(t *testing.T) {
	t.Parallel()
	c := start(t, environment{}, "watch", "--file", relaytest.SaveFile(t, "flagValues: {a: 1}"), "--file", relaytest.SaveFile(t, `{"segments": {"s": {}}}`))
	c.await("flag a added")
	c.await("segment s added")
}

func TestWatchingOverrides(t *testing.T) {
	t.Parallel()
	server, path := relaytest.NewUpstream(t), filepath.Join(t.TempDir(), "overrides.yaml")
	args := []string{"watch", "--base-url", server.URL(), "--overrides", path}
	c, asJSON := start(t, withKey, args...), start(t, withKey, append(args, "--json")...)
	c.await("flag a added")

	replaceText(t, path, "flagValues: {a: 2}")
	c.await("overrides: flag a overridden")
	asJSON.await(`"overridden":true`)
	server.SetFlag("a", []byte("3"))
	c.await("flag a changed (version 2), under an override")

	replaceText(t, path, "flagValues: {a: [")
	c.await("overrides not read: " + path)
	asJSON.await(`"overridesError":"overrides: ` + path)
	require.NoError(t, os.Remove(path))
	c.await("overrides: flag a lifted")
	assert.NotContains(t, c.stdout.String(), "interrupted")
}

func TestWatchingARelaysOverrides(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "overrides.yaml")
	r := startServe(t, withKey, "--base-url", relaytest.NewUpstream(t).URL(), "--overrides", path)
	c, asJSON := start(t, withKey, "watch", "--base-url", r.URL), start(t, withKey, "watch", "--base-url", r.URL, "--json")
	c.await("flag a added")
	asJSON.await(`"key":"a"`)

	replaceText(t, path, "flagValues: {a: 2}")
	c.await("overrides: flag a overridden")
	asJSON.await(`"overridden":true`)
	assert.NotContains(t, asJSON.stdout.String(), "lifted")
	require.NoError(t, os.Remove(path))
	c.await("overrides: flag a lifted")
	asJSON.await(`"lifted":true`)
	assert.NotContains(t, c.stdout.String(), "flag a changed")
}

func TestANewKeyIsTriedAtOnceAndKeepsTheCache(t *testing.T) {
	t.Parallel()
	server := relaytest.NewUpstream(t)
	var valid atomic.Pointer[string]
	valid.Store(new(oldKey))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == *valid.Load() {
			r.Header.Set("Authorization", sdkKey)
		}
		server.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	keyFile := relaytest.SaveFile(t, oldKey)
	args := []string{"--base-url", front.URL, "--cache", filepath.Join(t.TempDir(), "cache"), "--cache-scope", "staging"}
	c := start(t, environment{sdkKey: "ignored"}, append([]string{"watch", "--key-file", keyFile}, args...)...)
	testkit.Await(t, "the stream", func() bool { return server.Streams() == 1 })

	valid.Store(new(newKey))
	server.Drop()
	c.await("no source to run") // for minutes, but for the refresh
	server.SetFlag("b", []byte("1"))
	replaceText(t, keyFile, newKey+"\r\n")
	c.await("flag b added")
	c.interrupt()
	require.Zero(t, c.wait())
	assert.NotRegexp(t, "sdk-[12]", c.stdout.String()+c.stderr.String())

	valid.Store(new("sdk-third"))
	server.Override(flagtest.Override{Status: 500})
	c = start(t, environment{sdkKey: "sdk-third"}, append([]string{"watch"}, args...)...)
	c.await("flag b added")
}

// replaceText saves by rename, so that a busy machine cannot show half of it.
func replaceText(t *testing.T, path, text string) {
	require.NoError(t, os.WriteFile(path+".new", []byte(text), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
}
