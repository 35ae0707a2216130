package flagpipe_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

const sdkKey = "sdk-secret-key"

func newServer(t *testing.T) *flagtest.Server {
	server, err := flagtest.NewServer(sdkKey)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

func optionsFor(server *flagtest.Server) flagpipe.Options {
	return flagpipe.Options{SDKKey: sdkKey, StreamURL: server.URL(), PollURL: server.URL(), PollInterval: 10 * time.Millisecond}
}

// A live pipeline runs the preset over real sockets.
type live struct {
	*flagpipe.Composite
	t    *testing.T
	logs testkit.Logs
	stop func() error
}

func connect(t *testing.T, options flagpipe.Options) *live {
	l := &live{t: t}
	options.Logger = l.logs.Logger()
	cfg, err := flagpipe.LaunchDarkly(options)
	require.NoError(t, err)
	l.Composite, err = flagpipe.New(cfg)
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- l.Run(ctx) }()
	l.stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { _ = l.stop() })
	return l
}

func (l *live) await(status string, version int) {
	l.t.Helper()
	testkit.Await(l.t, fmt.Sprintf("%q with the flag at version %d", status, version), func() bool {
		item, _ := l.Snapshot().Get(pipeline.KindFlag, "flag")
		return summary(l.Status()) == status && item.Version == version
	})
}

func TestThroughAFallbackOverHTTP(t *testing.T) {
	for fdv1, route := range map[flagpipe.FDv1Mode]flagtest.Route{flagpipe.FDv1Poll: flagtest.FDv1Poll, flagpipe.FDv1Stream: flagtest.FDv1Stream} {
		t.Run(string(fdv1), func(t *testing.T) {
			server := newServer(t)
			server.SetFlag("flag", []byte("1"))
			options := optionsFor(server)
			options.FDv1 = fdv1
			l := connect(t, options)
			testkit.Await(t, "the stream", func() bool { return server.Streams() == 1 })
			server.SetFlag("flag", []byte("2"))
			l.await("valid ready on stream", 2)

			server.FallBack(time.Hour)
			server.SetFlag("flag", []byte("3"))
			l.await("valid ready fallback on fdv1-"+string(fdv1), 3)
			assert.Empty(t, l.Snapshot().Selector())

			// FDv1 shortens the TTL, so that the test waits on no clock until here.
			server.Override(flagtest.Override{Header: flagtest.DirectiveHeader("1"), Times: 1}, route)
			server.Drop()
			l.await("valid ready on stream", 3)
			server.SetFlag("flag", []byte("4"))
			l.await("valid ready on stream", 4)
			assert.Equal(t, flagtest.EnvironmentID, l.Status().EnvironmentID)

			require.NoError(t, l.stop())
			testkit.Await(t, "the connections to close", func() bool { return server.Streams() == 0 })
			requests := server.Requests()
			assert.Equal(t, flagtest.Poll, requests[0].Route)
			assert.NotEmpty(t, requests[1].Query.Get("basis"), "the stream resumes from the poll")
			assert.Empty(t, requests[len(requests)-1].Query, "after FDv1 it asks for everything")
		})
	}
}

func TestAWrongKeyFailsFast(t *testing.T) {
	options := optionsFor(newServer(t))
	options.SDKKey = "sdk-wrong-key"
	l := connect(t, options)
	err := l.WaitReady(t.Context())
	require.ErrorIs(t, err, flagpipe.ErrExhausted)
	status, _ := errors.AsType[*transport.StatusError](err)
	assert.Equal(t, &transport.StatusError{Code: http.StatusUnauthorized}, status)
	require.ErrorIs(t, l.stop(), flagpipe.ErrExhausted)
	assert.NotContains(t, fmt.Sprintf("%v %+v %s", err, l.Status(), &l.logs), options.SDKKey)
}

func TestModes(t *testing.T) {
	names := func(list []pipeline.Source) (names []string) {
		for _, source := range list {
			names = append(names, source.Name())
		}
		return names
	}
	for _, test := range []struct {
		mode flagpipe.Mode
		fdv1 flagpipe.FDv1Mode
		want string
	}{
		{"", "", "[poll] [stream poll fdv1-stream] [fdv1-poll]"},
		{"default", "stream", "[poll] [stream poll fdv1-stream] [fdv1-stream]"},
		{"streaming", "none", "[] [stream] []"},
		{"polling", "poll", "[] [poll] [fdv1-poll]"},
		{"fdv1", "", "[] [] [fdv1-stream fdv1-poll]"},
	} {
		cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: sdkKey, Mode: test.mode, FDv1: test.fdv1})
		require.NoError(t, err)
		assert.Equal(t, test.want, fmt.Sprint(names(cfg.Initializers), names(cfg.Synchronizers), names(cfg.FDv1)))
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestDefaultHosts(t *testing.T) {
	var urls []string
	offline := roundTripFunc(func(r *http.Request) (*http.Response, error) { // opens no connection
		urls = append(urls, r.URL.String())
		return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, nil
	})
	l := connect(t, flagpipe.Options{SDKKey: sdkKey, Client: &http.Client{Transport: offline}})
	require.Error(t, l.WaitReady(t.Context()))
	assert.Equal(t, []string{
		"https://sdk.launchdarkly.com/sdk/poll", "https://stream.launchdarkly.com/sdk/stream", "https://sdk.launchdarkly.com/sdk/poll",
	}, urls)
}

func TestPresetRefusesBadOptions(t *testing.T) {
	for want, options := range map[string]flagpipe.Options{
		"SDK key is missing":       {SDKKey: " \n"},
		"base URL is not valid":    {SDKKey: sdkKey, PollURL: "relay:8030"},
		`unknown mode "push"`:      {SDKKey: sdkKey, Mode: "push"},
		`unknown FDv1 mode "off"`:  {SDKKey: sdkKey, FDv1: "off"},
		"mode fdv1 needs FDv1":     {SDKKey: sdkKey, Mode: flagpipe.ModeFDv1, FDv1: flagpipe.FDv1None},
		"polled every 30s at most": {SDKKey: sdkKey, PollInterval: 29 * second},
		"idle timeout is negative": {SDKKey: sdkKey, IdleTimeout: -1},
		"poll interval is 1s":      {SDKKey: sdkKey, PollInterval: second, PollURL: "https://SDK.launchdarkly.com:443/"},
	} {
		_, err := flagpipe.LaunchDarkly(options)
		assert.ErrorContains(t, err, want)
	}
}

func TestConfigsPrintNoSecret(t *testing.T) {
	options := flagpipe.Options{
		SDKKey: sdkKey, StreamURL: "http://user:secret@127.0.0.1:1/relay?token=secret", PollURL: "http://127.0.0.1:1?secret",
		Header: http.Header{"X-Token": {"secret"}},
	}
	cfg, err := flagpipe.LaunchDarkly(options)
	require.NoError(t, err)
	var text strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		fmt.Fprintf(&text, strings.Repeat(verb, 3), options, &options, cfg)
	}
	slog.New(slog.NewJSONHandler(&text, nil)).Info("starting", "options", options, "config", cfg)
	assert.NotContains(t, text.String(), "secret")
	assert.Contains(t, text.String(), "http://127.0.0.1:1/relay")
}

func TestImportsStayLight(t *testing.T) {
	outside := func(pkg string) string {
		out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", pkg).Output()
		require.NoError(t, err)
		return strings.TrimSpace(string(out))
	}
	assert.Equal(t, "github.com/flagpipe/flagpipe/pipeline", outside("./pipeline"))
	root := outside(".")
	assert.Contains(t, root, "errgroup")
	assert.NotRegexp(t, "launchdarkly|opentelemetry|yaml|testify", root)
}
