package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

// A program is one of the two relays, and gives its command line.
type program func(t *testing.T, address string) []string

// The Relay Proxy takes part if FLAGPIPE_RELAY_PROXY names its program.
var programs = map[string]program{
	"flagpipe": func(t *testing.T, address string) []string {
		self, err := os.Executable()
		require.NoError(t, err)
		return []string{self, "serve", "--from-env", "--listen", address}
	},
	"Relay Proxy": func(t *testing.T, _ string) []string {
		path := os.Getenv("FLAGPIPE_RELAY_PROXY")
		if path == "" {
			t.Skip("FLAGPIPE_RELAY_PROXY is not set")
		}
		return []string{path, "--from-env"}
	},
}

// start returns once the program listens. It runs until kill is called, or the test ends.
func (p program) start(t *testing.T, variables ...string) (_ *servedRelay, kill func()) {
	port := freePort(t)
	address := "127.0.0.1:" + port
	r, args := &servedRelay{command: &command{t: t}, Client: relaytest.NewClient(t, "http://"+address, "")}, p(t, address)
	process := exec.Command(args[0], args[1:]...)
	process.Stdout, process.Stderr = &r.stderr, &r.stderr
	process.Env = append([]string{"FLAGPIPE_TEST_AS_COMMAND=1", "PORT=" + port, "LOG_LEVEL=warn"}, variables...)
	require.NoError(t, process.Start())
	kill = sync.OnceFunc(func() {
		_ = process.Process.Kill()
		_ = process.Wait()
	})
	t.Cleanup(kill)
	testkit.Await(t, "the port", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return r, kill
}

// One scenario, with the same variables and the same expectations, for both programs. Every URL is on loopback.
func TestTheRelayProxyAndServeAgree(t *testing.T) {
	t.Parallel()
	for name, p := range programs {
		t.Run(name, func(t *testing.T) { playScenario(t, p) })
	}
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// These have the form of real keys.
const (
	productionKey = "sdk-01234567-89ab-4def-8123-4567890aaaaa"
	stagingKey    = "sdk-01234567-89ab-4def-8123-4567890bbbbb"
)

type scenario struct {
	*servedRelay
	upstream, base, events *relaytest.Account
	production, staging    *flagtest.Server
	metricsURL             string
}

func playScenario(t *testing.T, p program) {
	metricsPort := freePort(t)
	s := &scenario{upstream: relaytest.NewAccount(t), base: relaytest.NewAccount(t), events: relaytest.NewAccount(t), metricsURL: "http://127.0.0.1:" + metricsPort}
	s.production, s.staging = s.upstream.Add(t, "production", productionKey), s.upstream.Add(t, "staging", stagingKey)
	s.servedRelay, _ = p.start(t,
		"LD_ENV_production="+productionKey, "LD_ENV_staging="+stagingKey, "LD_TTL_production=5m",
		"STREAM_URI="+s.upstream.URL, "BASE_URI="+s.base.URL, "CLIENT_SIDE_BASE_URI="+s.base.URL,
		"USE_EVENTS=true", "EVENTS_HOST="+s.events.URL, "EVENTS_FLUSH_INTERVAL=100ms",
		"USE_PROMETHEUS=true", "PROMETHEUS_PORT="+metricsPort,
		"HEARTBEAT_INTERVAL=100ms", "MAX_CLIENT_CONNECTION_TIME=2s", "DISCONNECTED_STATUS_TIME=100ms",
		"REDIS_PORT=tcp://127.0.0.1:1",
	)

	s.checkStatus()
	s.checkPHPRoutes()
	s.checkKeysAndPorts()
	s.checkSDKsThroughAnOutage()
	assert.Empty(t, s.base.Seen(), "BASE_URI gets no request")
	assert.NotContains(t, s.upstream.Seen(), "POST")
	assert.NotContains(t, s.events.Seen(), "GET")
	assert.NotContains(t, s.stderr.String(), "4567890")
}

func (s *scenario) checkStatus() {
	s.AwaitBody(s.URL+"/status", `"healthy"`)
	body := strings.TrimPrefix(s.Ask(http.MethodGet, s.URL+"/status", ""), "200 ")
	for varying, fixed := range map[string]string{
		`"stateSince":\d+`:       `"stateSince":1`,
		`ersion":"[^"]+"`:        `ersion":"v"`,
		`,"dataAgeSeconds"[^}]*`: ``, // and flagpipe's other additions
	} {
		body = regexp.MustCompile(varying).ReplaceAllString(body, fixed)
	}
	const connected = `"status": "connected", "connectionStatus": {"state": "VALID", "stateSince": 1}, "dataStoreStatus": {"state": "VALID", "stateSince": 1}`
	assert.JSONEq(s.t, `{"status": "healthy", "version": "v", "clientVersion": "v", "environments": {
		"production": {"sdkKey": "sdk-********-****-****-****-*******aaaaa", `+connected+`},
		"staging":    {"sdkKey": "sdk-********-****-****-****-*******bbbbb", `+connected+`}
	}}`, body)
}

//nolint:bodyclose // in the cleanup
func (s *scenario) checkPHPRoutes() {
	t := s.t
	assert.Regexp(t, `^200 .*"variations":\["production"\]`, s.FlagA(productionKey))
	assert.Regexp(t, `^200 {"a":.*"variations":\["staging"\]`, s.Ask(http.MethodGet, s.URL+"/sdk/flags", stagingKey))
	assert.Regexp(t, "^404 ", s.Ask(http.MethodGet, s.URL+"/sdk/segments/missing", stagingKey))

	header := s.Open(http.MethodGet, s.URL+"/sdk/flags/a", productionKey).Header
	expires, err := http.ParseTime(header.Get("Expires"))
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(5*time.Minute), expires, time.Minute)
	assert.Contains(t, header.Get("Vary"), "Authorization")
	assert.Empty(t, header.Get("Cache-Control"))
	again := s.Send(http.MethodGet, s.URL+"/sdk/flags/a", nil, "Authorization", productionKey, "If-None-Match", header.Get("ETag"))
	assert.Equal(t, http.StatusNotModified, again.StatusCode)
	assert.Empty(t, s.Open(http.MethodGet, s.URL+"/sdk/flags/a", stagingKey).Header.Get("Expires"))
}

func (s *scenario) checkKeysAndPorts() {
	t := s.t
	assert.Regexp(t, "^401 ", s.FlagA(""))
	assert.Regexp(t, "^401 ", s.Ask(http.MethodGet, s.URL+"/all", "sdk-wrong"))
	assert.Regexp(t, "^200 ", s.FlagA("api_key "+stagingKey))
	assert.Regexp(t, "^200 ", s.Ask(http.MethodGet, s.metricsURL+"/metrics", ""))
	for _, url := range []string{s.metricsURL + "/status", s.metricsURL + "/flagz", s.metricsURL + "/readyz", s.URL + "/metrics", s.URL + "/flagz"} {
		assert.Regexp(t, "^404 ", s.Ask(http.MethodGet, url, stagingKey), url)
		assert.Regexp(t, "^404 ", s.Ask(http.MethodGet, url, ""), url)
	}

	stream, err := io.ReadAll(s.Open(http.MethodGet, s.URL+"/all", stagingKey).Body) //nolint:bodyclose // in the cleanup
	require.NoError(t, err, "the stream ends in order, at its time")
	assert.Regexp(t, `(?s)event: put\n.*"staging".*\n:`, string(stream), "the flags, and then heartbeats")
	assert.NotContains(t, string(stream), "production")
}

func (s *scenario) checkSDKsThroughAnOutage() {
	t := s.t
	connect := func(key string) *ld.LDClient {
		client, err := ld.MakeCustomClient(key, ld.Config{
			ServiceEndpoints: ldcomponents.RelayProxyEndpoints(s.URL), Logging: ldcomponents.NoLogging(), DiagnosticOptOut: true,
		}, 30*time.Second)
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	valueIn := func(client *ld.LDClient) string {
		value, _ := client.StringVariation("a", ldcontext.New("user"), "the default")
		return value
	}
	production, staging := connect(productionKey), connect(stagingKey)
	s.production.SetFlag("a", json.RawMessage(`"changed"`))
	testkit.Await(t, "the change", func() bool { return valueIn(production) == "changed" })
	assert.Equal(t, "staging", valueIn(staging))
	staging.Flush()
	testkit.Await(t, "the events", func() bool { return strings.Contains(s.events.Seen(), "POST /bulk "+stagingKey) })

	s.staging.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	s.staging.Drop()
	s.AwaitBody(s.URL+"/status", `"degraded"`)
	status := s.Status().Environments
	assert.Equal(t, "connected", status["production"].Status)
	assert.Equal(t, "disconnected INTERRUPTED", status["staging"].Status+" "+status["staging"].ConnectionStatus.State)
	testkit.Await(t, "the last error", func() bool {
		return s.Status().Environments["staging"].ConnectionStatus.LastError.Kind == "ERROR_RESPONSE"
	})
	assert.Equal(t, "staging", valueIn(connect(stagingKey)), "a new client is served during the outage")

	s.staging.SetFlag("a", json.RawMessage(`"after"`))
	s.staging.Restore()
	testkit.Await(t, "the change made during the outage", func() bool { return valueIn(staging) == "after" })
	s.AwaitBody(s.URL+"/status", `"healthy"`)
}
