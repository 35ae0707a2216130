package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

var anyPorts = []string{"serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"}

// A servedRelay is a serve command that is ready.
type servedRelay struct {
	*command
	*relaytest.Client
}

func startServe(t *testing.T, env environment, args ...string) *servedRelay {
	return awaitServe(start(t, env, append(append(anyPorts, "--drain", "0s"), args...)...))
}

func awaitServe(c *command) *servedRelay {
	r := awaitPorts(c)
	r.AwaitBody(r.AdminURL+"/readyz", "200 ready")
	return r
}

func awaitPorts(c *command) *servedRelay {
	var urls [][]string
	testkit.Await(c.t, "both ports", func() bool {
		urls = regexp.MustCompile(`msg="serving.* url=(\S+)`).FindAllStringSubmatch(c.stderr.String(), -1)
		return len(urls) >= 2
	})
	return &servedRelay{c, relaytest.NewClient(c.t, urls[0][1], urls[1][1])}
}

func TestServeForwardsEventsUnlessItHasNoServer(t *testing.T) {
	posts := make(chan string, 4)
	flags := relaytest.NewUpstream(t)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts <- r.URL.Path
			w.WriteHeader(http.StatusAccepted)
			return
		}
		flags.ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	file := relaytest.SaveFile(t, "flagValues: {a: 1}")

	for args, want := range map[string][]string{
		"--base-url " + upstream.URL:                                          {"/bulk"},
		"--stream-url " + upstream.URL:                                        {"/bulk"},
		"--base-url " + upstream.URL + " --events-url " + upstream.URL + "/e": {"/e/bulk"},
		"--base-url " + upstream.URL + " --events-url none":                   nil,
		"--file " + file: nil,
	} {
		r := startServe(t, withKey, strings.Fields(args)...)
		assert.Equal(t, "202 ", r.Ask(http.MethodPost, r.URL+"/bulk", sdkKey), args)
		for _, path := range want {
			assert.Equal(t, path, <-posts, args)
		}
		r.interrupt()
		r.wait()
		assert.Empty(t, posts, args)
	}
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	for _, drain := range []string{"1h", "100ms"} {
		server, c := relaytest.NewUpstream(t), &command{t: t}
		process := exec.CommandContext(t.Context(), self, append(anyPorts, "--base-url", server.URL(), "--drain", drain)...)
		process.Env, process.Stderr = append(os.Environ(), "FLAGPIPE_TEST_AS_COMMAND=1", "LD_SDK_KEY="+sdkKey), &c.stderr
		require.NoError(t, process.Start())
		r := awaitServe(c)
		stream := r.Stream(sdkKey)
		require.NoError(t, process.Process.Signal(syscall.SIGTERM))

		if drain == "100ms" {
			_, err := io.ReadAll(stream)
			require.NoError(t, err, "the stream ends in order")
			require.NoError(t, process.Wait())
			continue
		}
		r.AwaitBody(r.AdminURL+"/readyz", "503 not ready: draining")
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
	server, file := "--base-url "+relaytest.NewUpstream(t).URL(), relaytest.SaveFile(t, "flagValues: {a: 1}")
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
	assert.Equal(t, "127.0.0.1:8030", flags.Listen)
	assert.Empty(t, flags.Admin)
}
