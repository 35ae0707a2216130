package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

var anyPorts = []string{"serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"}

// A servedRelay is a serve command that is ready.
type servedRelay struct {
	*command
	url, adminURL string
	client        *http.Client
}

func startServe(t *testing.T, env environment, args ...string) *servedRelay {
	return awaitServe(start(t, env, append(append(anyPorts, "--drain", "0s"), args...)...))
}

func awaitServe(c *command) *servedRelay {
	r := awaitPorts(c)
	r.awaitBody(r.adminURL+"/readyz", "200 ready")
	return r
}

func awaitPorts(c *command) *servedRelay {
	var urls [][]string
	testkit.Await(c.t, "both ports", func() bool {
		urls = regexp.MustCompile(`msg="serving.* url=(\S+)`).FindAllStringSubmatch(c.stderr.String(), -1)
		return len(urls) >= 2
	})
	return &servedRelay{c, urls[0][1], urls[1][1], &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

func (r *servedRelay) open(method, url, key string) *http.Response {
	return r.send(method, url, nil, "Authorization", key)
}

// send takes headers as pairs of a name and a value.
func (r *servedRelay) send(method, url string, body io.Reader, headers ...string) *http.Response {
	req, err := http.NewRequest(method, url, body)
	require.NoError(r.t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := r.client.Do(req)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// ask returns the status and the body.
func (r *servedRelay) ask(method, url, key string) string {
	resp := r.open(method, url, key)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	return resp.Status[:4] + string(body)
}

func (r *servedRelay) get(url string) string { return r.ask(http.MethodGet, url, sdkKey) }

func (r *servedRelay) awaitBody(url, want string) {
	r.t.Helper()
	testkit.Await(r.t, want, func() bool { return strings.Contains(r.get(url), want) })
}

// stream returns an FDv1 stream that has begun.
func (r *servedRelay) stream(key string) *bufio.Reader {
	stream := bufio.NewReader(r.open(http.MethodGet, r.url+"/all", key).Body) //nolint:bodyclose // in the cleanup
	line, err := stream.ReadString('\n')
	require.NoError(r.t, err)
	require.Equal(r.t, "event: put\n", line)
	return stream
}

func TestServeKeepsTheAdminPagesOffTheSDKsPort(t *testing.T) {
	r := startServe(t, withKey, "--base-url", newServer(t).URL(), "--max-streams", "1")
	r.stream(sdkKey)
	assert.Regexp(t, "^503 ", r.get(r.url+"/sdk/stream"))
	assert.Regexp(t, "^401 ", r.ask(http.MethodGet, r.url+"/all", "sdk-wrong"))
	assert.Regexp(t, "^404 ", r.get(r.adminURL+"/all"))
	for _, page := range []string{"/readyz", "/flagz", "/metrics"} {
		assert.Regexp(t, "^404 ", r.get(r.url+page))
		assert.Regexp(t, "^200 ", r.ask(http.MethodGet, r.adminURL+page, ""))
	}

	r.awaitBody(r.adminURL+"/metrics", `flagpipe_state{flagpipe_state="valid"} 1`)
	metrics := r.get(r.adminURL + "/metrics")
	for _, want := range []string{
		`flagpipe_data_age_seconds \d`, `flagpipe_fallback_active 0`, `flagpipe_change_sets_total [1-9]`,
		`flagpipe_relay_streams 1`, `flagpipe_relay_full_transfers_total 1`, `flagpipe_relay_sent_bytes_total [1-9]`,
		`flagpipe_relay_refusals_total{reason="too_many_streams"} 1`, `flagpipe_relay_refusals_total{reason="wrong_key"} 1`,
	} {
		assert.Regexp(t, "\n"+want, metrics)
	}
	assert.NotContains(t, metrics+r.get(r.adminURL+"/flagz")+r.stderr.String(), "secret")
}

func TestServeRestartsFromItsCacheInAnOutageAndTakesAnOverride(t *testing.T) {
	server, dir := newServer(t), t.TempDir()
	overrides := filepath.Join(dir, "overrides.yaml")
	args := []string{"--base-url", server.URL(), "--cache", filepath.Join(dir, "flags.cache"), "--overrides", overrides}
	first := startServe(t, withKey, args...)
	first.interrupt()
	require.Zero(t, first.wait())

	server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	r := startServe(t, withKey, args...)
	assert.Contains(t, r.get(r.url+"/sdk/flags/a"), `"variations":[1]`)
	require.NoError(t, os.WriteFile(overrides, []byte("flagValues:\n  a: 2\n"), 0o600))
	r.awaitBody(r.url+"/sdk/flags/a", `"variations":[1,2]`)
	assert.NotContains(t, r.stderr.String(), "may be a mistake")

	require.NoError(t, os.WriteFile(overrides, []byte("flagValues:\n  a: '2'\n"), 0o600))
	testkit.Await(t, "a warning", func() bool { return strings.Contains(r.stderr.String(), "has a value of type string") })
}

func TestServeForwardsEventsUnlessItHasNoServer(t *testing.T) {
	posts := make(chan string, 4)
	flags := newServer(t)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts <- r.URL.Path
			w.WriteHeader(http.StatusAccepted)
			return
		}
		flags.ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	file := saveFile(t, "flagValues: {a: 1}")

	for args, want := range map[string][]string{
		"--base-url " + upstream.URL:                                          {"/bulk"},
		"--stream-url " + upstream.URL:                                        {"/bulk"},
		"--base-url " + upstream.URL + " --events-url " + upstream.URL + "/e": {"/e/bulk"},
		"--base-url " + upstream.URL + " --events-url none":                   nil,
		"--file " + file: nil,
	} {
		r := startServe(t, withKey, strings.Fields(args)...)
		assert.Equal(t, "202 ", r.ask(http.MethodPost, r.url+"/bulk", sdkKey), args)
		for _, path := range want {
			assert.Equal(t, path, <-posts, args)
		}
		r.interrupt()
		r.wait()
		assert.Empty(t, posts, args)
	}
}

func TestServeFollowsItsKeyFile(t *testing.T) {
	t.Parallel()
	const oldKey = "sdk-secret-old"
	keyFile := saveFile(t, sdkKey+"\n"+oldKey+"\n")
	r := startServe(t, environment{}, "--base-url", newServer(t).URL(), "--key-file", keyFile)
	old := r.stream(oldKey)

	require.NoError(t, os.WriteFile(keyFile, nil, 0o600))
	testkit.Await(t, "the empty file to be seen", func() bool {
		require.Regexp(t, "^200 ", r.ask(http.MethodGet, r.url+"/sdk/flags", oldKey))
		return strings.Contains(r.get(r.adminURL+"/metrics"), "flagpipe_key_file_failing 1")
	})

	require.NoError(t, os.WriteFile(keyFile, []byte(sdkKey+"\n"), 0o600))
	_, err := io.ReadAll(old)
	require.NoError(t, err)
	assert.Regexp(t, "^401 ", r.ask(http.MethodGet, r.url+"/sdk/flags", oldKey))
	assert.Regexp(t, "^200 ", r.get(r.url+"/sdk/flags"))
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	for _, drain := range []string{"1h", "100ms"} {
		server, c := newServer(t), &command{t: t}
		process := exec.CommandContext(t.Context(), self, append(anyPorts, "--base-url", server.URL(), "--drain", drain)...)
		process.Env, process.Stderr = append(os.Environ(), "FLAGPIPE_TEST_AS_COMMAND=1", "LD_SDK_KEY="+sdkKey), &c.stderr
		require.NoError(t, process.Start())
		r := awaitServe(c)
		stream := r.stream(sdkKey)
		require.NoError(t, process.Process.Signal(syscall.SIGTERM))

		if drain == "100ms" {
			_, err := io.ReadAll(stream)
			require.NoError(t, err, "the stream ends in order")
			require.NoError(t, process.Wait())
			continue
		}
		r.awaitBody(r.adminURL+"/readyz", "503 not ready: draining")
		server.SetFlag("a", []byte("2"))
		for line := ""; !strings.Contains(line, `"variations":[2]`); {
			line, err = stream.ReadString('\n')
			require.NoError(t, err, "changes still flow")
		}
		require.NoError(t, process.Process.Signal(syscall.SIGTERM))
		require.Error(t, process.Wait(), "a second signal kills it")
	}
}

func TestAMistakeInServeGivesALastLineThatSaysWhatToFix(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = taken.Close() })
	server, file := "--base-url "+newServer(t).URL(), saveFile(t, "flagValues: {a: 1}")
	for _, test := range []struct {
		key, args  string
		exitStatus int
		want       string
	}{
		{"", "--file " + file, 2, "clients need a key with --file too"},
		{"sdk-secret-but-wrong", server, 1, "HTTP 401 Unauthorized: check the SDK key"},
		{sdkKey, server + " --listen 8030", 2, "write --listen as host:port"},
		{sdkKey, server + " --listen=", 2, "write --listen as host:port"},
		{sdkKey, server + " --listen " + taken.Addr().String(), 1, "--listen: .*in use"},
		{sdkKey, server + " --admin " + taken.Addr().String(), 1, "--admin: .*in use"},
		{sdkKey, server + " --tls-cert " + file, 2, "give both --tls-cert and --tls-key"},
		{sdkKey, server + " --tls-cert " + file + " --tls-key " + file, 1, "--tls-cert and --tls-key: .*PEM"},
		{sdkKey, server + " --events-url localhost:1", 2, "the events URL is not valid"},
		{sdkKey, server + " --events-url=", 2, "--events-url is empty"},
		{sdkKey, server + " --peer flagpipe-peers:8030", 2, "--peer: .*write it as https://host"},
		{sdkKey, "--file " + file + " --peer http://127.0.0.1:1", 2, "leave out --peer"},
		{sdkKey, server + " --max-streams 0", 2, "at least 1"},
		{sdkKey, server + " --drain 5", 2, "as in 5s"},
		{sdkKey, server + " --drain -5s", 2, "must not be negative"},
	} {
		c := start(t, environment{sdkKey: test.key}, append(anyPorts, strings.Fields(test.args)...)...)
		assert.Equal(t, test.exitStatus, c.wait(), test.args)
		assert.Regexp(t, "(^|\n)flagpipe: .*"+test.want+".*\n$", c.stderr.String())
		assert.NotContains(t, c.stderr.String(), "secret")
	}
}

func TestServeListensOnLoopbackAloneByDefault(t *testing.T) {
	flags, err := parseServeFlags(nil, environment{})
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.1:8030", flags.listen)
	assert.Empty(t, flags.admin)
}
