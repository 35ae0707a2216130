package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

// variables sets up the named environments on an account, and adds more, which spaces separate.
func variables(a *relaytest.Account, more string, names ...string) environment {
	list := []string{"STREAM_URI=" + a.URL, "EVENTS_HOST=" + a.URL}
	for _, name := range names {
		list = append(list, "LD_ENV_"+name+"="+relaytest.KeyOf(name))
	}
	return environment{variables: append(list, strings.Fields(more)...)}
}

// No request is made here, so the default hosts are safe to name.
func TestKeysGoOnlyWhereTheRelayProxyWouldSendThem(t *testing.T) {
	const stream, events = "https://stream.launchdarkly.com", "https://events.launchdarkly.com"
	for _, test := range []struct{ variables, args, want string }{
		{"", "", "stream " + stream},
		{"BASE_URI=http://b EVENTS_HOST=http://e", "", "stream " + stream},
		{"STREAM_URI=http://s BASE_URI=http://b", "", "stream http://s"},
		{"STREAM_URI=http://s USE_EVENTS=true", "", "stream http://s events " + events},
		{"STREAM_URI=http://s", "--stream-url http://flag", "stream http://flag"},
		{"STREAM_URI=http://s BASE_URI=http://b FLAGPIPE_MODE=default", "", "stream http://s poll http://b"},
		{"STREAM_URI=http://s FLAGPIPE_MODE=default", "", "stream http://s poll http://s"},
		{"STREAM_URI=http://s BASE_URI=http://b", "--base-url http://flag", "stream http://flag poll http://flag"},
		{"", "--poll-url http://flag", "stream http://flag poll http://flag"},
		{"USE_EVENTS=true", "--events-url none", "stream " + stream},
		{"", "--events-url http://flag", "stream " + stream + " events http://flag"},
	} {
		flags, err := parseServeFlags(strings.Fields("--from-env "+test.args), environment{variables: strings.Fields(test.variables)})
		require.NoError(t, err)
		streamURL, pollURL := flags.sources.URLs()
		got := "stream " + streamURL
		if !flags.sources.StreamOnly {
			got += " poll " + pollURL
		}
		if flags.events() != "" {
			got += " events " + flags.events()
		}
		assert.Equal(t, test.want, got, test)
	}
}

func TestFlagsWinOverVariablesWhichCountOnlyIfAskedFor(t *testing.T) {
	env := environment{variables: strings.Fields("LD_ENV_a=key PORT=81 USE_PROMETHEUS=true FLAGPIPE_ADMIN=:82 FLAGPIPE_DRAIN=1m " +
		"FLAGPIPE_PEERS=http://a,http://b FLAGPIPE_PORT=tcp://10.0.0.1:8030")}
	for args, want := range map[string]string{
		"":           "127.0.0.1:8030   5s ",
		"--from-env": ":81 :82 :8031 1m0s http://a,http://b",
		"--from-env --listen 127.0.0.1:1 --admin :2 --drain 3s --peer http://c": "127.0.0.1:1 :2 127.0.0.1:8031 3s http://c",
	} {
		f, err := parseServeFlags(strings.Fields(args), env)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join([]string{f.Listen, f.Admin, f.Metrics, f.Drain.String(), strings.Join(f.Peers, ",")}, " "))
		assert.Equal(t, f.fromEnv, len(f.settings.Environments) == 1)
	}
	bare, err := parseServeFlags([]string{"--from-env"}, environment{})
	require.NoError(t, err)
	assert.Equal(t, ":8030", bare.Listen+bare.Admin+bare.Metrics, "the Relay Proxy opens one port")
}

func TestTheShutdownTimeoutShortensOnlyTheDefaultDrain(t *testing.T) {
	for variables, want := range map[string]time.Duration{
		"GRACEFUL_SHUTDOWN_TIMEOUT=2s":                    2 * time.Second,
		"GRACEFUL_SHUTDOWN_TIMEOUT=1m":                    5 * time.Second,
		"GRACEFUL_SHUTDOWN_TIMEOUT=2s FLAGPIPE_DRAIN=20s": 20 * time.Second,
	} {
		f, err := parseServeFlags([]string{"--from-env"}, environment{variables: strings.Fields(variables)})
		require.NoError(t, err)
		assert.Equal(t, want, f.Drain, variables)
	}
}

func TestLogsMayBeJSON(t *testing.T) {
	var logs strings.Builder
	env := environment{variables: []string{"LOG_FORMAT=json", "LD_ENV_a=key"}, stderr: &logs}
	f, err := parseServeFlags([]string{"--from-env"}, env)
	require.NoError(t, err)
	cfg := f.config(env)
	cfg.Logger.Info("of the server")
	cfg.Environments[0].Logger.Info("of a")
	assert.Regexp(t, `^{.*"msg":"of the server"}\n{.*"msg":"of a"}\n$`, logs.String())
}

func TestFoldersPeersAndLimitsReachTheServer(t *testing.T) {
	keys := t.TempDir()
	relaytest.SaveIn(t, keys, "prod", "key")
	env := environment{variables: strings.Fields("LD_ENV_test=key FLAGPIPE_KEY_DIR=" + keys +
		" FLAGPIPE_CACHE_DIR=c FLAGPIPE_OVERRIDES_DIR=o FLAGPIPE_PEERS=http://a FLAGPIPE_MAX_STREAMS=3")}
	flags, err := parseServeFlags(strings.Fields("--from-env --cache-dir flag"), env)
	require.NoError(t, err)
	cfg := flags.config(env)
	assert.Equal(t, "flag o [http://a] 3", fmt.Sprintf("%s %s %s %d", cfg.CacheDir, cfg.OverridesDir, cfg.Peers, cfg.MaxStreams))
	var environments [][3]string
	for _, e := range cfg.Environments {
		environments = append(environments, [3]string{e.Name, e.SDKKey, e.KeyFile})
	}
	assert.Equal(t, [][3]string{{"prod", "", filepath.Join(keys, "prod")}, {"test", "key", ""}}, environments)
}

func TestBaseURIGetsNoRequestThroughAFallbackAndAnOutage(t *testing.T) {
	t.Parallel()
	account, base := relaytest.NewAccount(t, "prod"), relaytest.NewAccount(t, "prod")
	server := account.Upstream("prod")
	r := startServe(t, variables(account, "DISCONNECTED_STATUS_TIME=0s BASE_URI="+base.URL, "prod"), "--from-env")
	assert.Equal(t, "healthy", r.Status().Status)
	assert.Regexp(t, "^503 .*USE_EVENTS", r.Ask(http.MethodPost, r.URL+"/bulk", relaytest.KeyOf("prod")))

	server.FallBack(time.Hour)
	r.AwaitBody(r.URL+"/status", `"fallback":true`)
	server.SetFlag("a", []byte("2"))
	testkit.Await(t, "a change over FDv1", func() bool { return strings.Contains(r.FlagA(relaytest.KeyOf("prod")), "[2]") })
	server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	server.Drop()
	r.AwaitBody(r.URL+"/status", `"degraded"`)

	assert.Empty(t, base.Seen())
	assert.Regexp(t, `^(GET /(sdk/stream|all) \S+prod\n?)+$`, account.Seen())
}

func TestStatusHidesAShortInterruption(t *testing.T) {
	account := relaytest.NewAccount(t, "prod")
	r := startServe(t, variables(account, "", "prod"), "--from-env")
	account.Upstream("prod").Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	account.Upstream("prod").Drop()
	r.AwaitBody(r.URL+"/status", `"INTERRUPTED"`)
	status := r.Status()
	assert.Equal(t, "healthy", status.Status)
	assert.NotNil(t, status.Environments["prod"].DataAgeSeconds)
}

func TestStreamURIMayBeAServerWithoutFDv2(t *testing.T) {
	t.Parallel()
	account := relaytest.NewAccount(t, "prod")
	account.Upstream("prod").Override(flagtest.Override{Status: http.StatusNotFound}, flagtest.Stream, flagtest.Poll, flagtest.FDv1Poll)
	r := startServe(t, variables(account, "EXIT_ON_ERROR=true", "prod"), "--from-env")
	assert.Contains(t, r.FlagA(relaytest.KeyOf("prod")), `["prod"]`)
}

func TestEventsGoWithTheirEnvironmentsKeyAndWithinTheLimit(t *testing.T) {
	account, events := relaytest.NewAccount(t, "prod", "test"), relaytest.NewAccount(t)
	r := startServe(t, variables(account, "USE_EVENTS=true EVENTS_MAX_INBOUND_PAYLOAD_SIZE=1KiB EVENTS_HOST="+events.URL, "prod", "test"), "--from-env")
	post := func(key string, body io.Reader) int {
		return r.Send(http.MethodPost, r.URL+"/bulk", body, "Authorization", key).StatusCode //nolint:bodyclose // in the cleanup
	}
	list := func(size int) io.Reader { return strings.NewReader("[" + strings.Repeat(" ", size-2) + "]") }
	assert.Equal(t, http.StatusAccepted, post("api_key "+relaytest.KeyOf("test"), list(1024)))
	testkit.Await(t, "the post", func() bool { return events.Seen() == "POST /bulk "+relaytest.KeyOf("test") })
	assert.Equal(t, http.StatusBadRequest, post(relaytest.KeyOf("prod"), list(1025)))
	assert.Equal(t, http.StatusBadRequest, post(relaytest.KeyOf("prod"), io.MultiReader(list(1025))), "of unknown length")
	assert.NotContains(t, account.Seen(), "POST")
}

func TestOnlyTheSDKsOwnHeadersReachTheEventsHost(t *testing.T) {
	headers := make(chan http.Header, 1)
	events := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { headers <- r.Header }))
	defer events.Close()
	r := startServe(t, variables(relaytest.NewAccount(t, "prod"), "USE_EVENTS=true EVENTS_HOST="+events.URL, "prod"), "--from-env")
	r.Send(http.MethodPost, r.URL+"/bulk", strings.NewReader("[]"), "Authorization", relaytest.KeyOf("prod"), //nolint:bodyclose // in the cleanup
		"X-LaunchDarkly-Event-Schema", "4", "Content-Type", "application/json", "Cookie", "c=1", "X-Internal-Token", "t")
	got := <-headers
	assert.Equal(t, "4 application/json", got.Get("X-LaunchDarkly-Event-Schema")+" "+got.Get("Content-Type"))
	assert.Empty(t, got.Get("Cookie")+got.Get("X-Internal-Token"))
}

func TestCacheableAnswersVaryByKey(t *testing.T) {
	r := startServe(t, variables(relaytest.NewAccount(t, "prod", "test"), "LD_TTL_prod=1h", "prod", "test"), "--from-env")
	headerOf := func(method, name, path string) http.Header {
		header := r.Open(method, r.URL+path, relaytest.KeyOf(name)).Header //nolint:bodyclose // in the cleanup
		assert.Contains(t, header.Get("Vary"), "Authorization", path)
		return header
	}
	for _, header := range []http.Header{headerOf(http.MethodGet, "prod", "/sdk/flags"), headerOf(http.MethodHead, "prod", "/sdk/flags/a")} {
		expires, err := http.ParseTime(header.Get("Expires"))
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now().Add(time.Hour), expires, time.Minute)
		assert.Empty(t, header.Get("Cache-Control"))
		assert.Equal(t, "Authorization, Accept-Encoding", header.Get("Vary"))
	}
	for _, request := range [][2]string{{"test", "/sdk/flags"}, {"prod", "/sdk/poll"}, {"prod", "/sdk/flags/missing"}} {
		header := headerOf(http.MethodGet, request[0], request[1])
		assert.Equal(t, "no-cache", header.Get("Expires")+header.Get("Cache-Control"), request)
	}
}

func TestAStreamBeatsAndThenEndsAtItsTime(t *testing.T) {
	r := startServe(t, variables(relaytest.NewAccount(t, "prod"), "HEARTBEAT_INTERVAL=10ms MAX_CLIENT_CONNECTION_TIME=1s", "prod"), "--from-env")
	rest, err := io.ReadAll(r.Stream(relaytest.KeyOf("prod")))
	require.NoError(t, err)
	assert.Contains(t, string(rest), "\n:")
}

func TestThePrometheusPortHasOnlyMetricsAndNoFlagsKey(t *testing.T) {
	port := freePort(t)
	env := variables(relaytest.NewAccount(t, "prod"), "USE_PROMETHEUS=true PROMETHEUS_PORT="+port, "prod")
	r := startServe(t, env, "--from-env", "--overrides", relaytest.SaveFile(t, "flagValues: {unannounced: 1}"))
	url := "http://127.0.0.1:" + port

	for _, path := range []string{"/sdk/evalx/users/someone", "/sdk/evalx/context", "/mping"} {
		assert.Regexp(t, "^404 .*run a Relay Proxy", r.Ask(http.MethodGet, r.URL+path, relaytest.KeyOf("prod")))
	}
	assert.Regexp(t, "does not have this route.* environment=prod .*route=/sdk/evalx\n", r.stderr.String())
	assert.NotContains(t, r.stderr.String(), "someone")

	metrics := r.Get(url + "/metrics")
	assert.Contains(t, metrics, `flagpipe_relay_unsupported_requests_total{route="/sdk/evalx"} 2`)
	assert.NotContains(t, metrics, "unannounced")
	digest := regexp.MustCompile(`flagpipe_override_digest{flagpipe_environment="prod"} (\S+)`).FindStringSubmatch(metrics)
	require.NotNil(t, digest, "replicas are counted by it")
	number, err := strconv.ParseFloat(digest[1], 64)
	require.NoError(t, err)
	assert.Contains(t, r.Get(r.AdminURL+"/flagz/prod"), fmt.Sprintf(`"digest": %.0f,`, number))
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), "unannounced")
	for _, path := range []string{"/flagz", "/flagz/prod", "/readyz", "/status", "/all"} {
		assert.Regexp(t, "^404 ", r.Get(url+path))
	}
}

func TestTLSVariables(t *testing.T) {
	path, roots := filepath.Join(t.TempDir(), "tls.pem"), x509.NewCertPool()
	roots.AddCert(relaytest.SaveCertificate(t, path))
	r := startServe(t, variables(relaytest.NewAccount(t, "prod"), "TLS_ENABLED=true TLS_MIN_VERSION=1.3 TLS_CERT="+path+" TLS_KEY="+path, "prod"), "--from-env")
	address := strings.TrimPrefix(r.URL, "https://")
	_, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots, MaxVersion: tls.VersionTLS12})
	require.ErrorContains(t, err, "protocol version")
	r.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	assert.Contains(t, r.FlagA(relaytest.KeyOf("prod")), `["prod"]`)
}

func TestFlagsAndEventsGoThroughTheProxy(t *testing.T) {
	bypassed, behindProxy := relaytest.NewAccount(t, "prod"), relaytest.NewAccount(t, "prod")
	var anonymous atomic.Bool
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		anonymous.CompareAndSwap(false, r.Header.Get("Proxy-Authorization") == "")
		behindProxy.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	ca := relaytest.SaveFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})))
	r := startServe(t, variables(bypassed, "USE_EVENTS=true PROXY_CA_CERTS="+ca+" PROXY_URL=https://u:p@"+proxy.Listener.Addr().String(), "prod"), "--from-env")
	assert.Equal(t, "202 ", r.Ask(http.MethodPost, r.URL+"/bulk", relaytest.KeyOf("prod")))
	testkit.Await(t, "the post", func() bool { return strings.Contains(behindProxy.Seen(), "POST /bulk") })
	assert.Empty(t, bypassed.Seen())
	assert.False(t, anonymous.Load())
}

func TestLogLevelsAndWarnings(t *testing.T) {
	r := startServe(t, variables(relaytest.NewAccount(t, "prod", "test"), "LD_LOG_LEVEL_test=none EVENTS_CAPACITY=5", "prod", "test"), "--from-env")
	assert.NotEmpty(t, r.stderr.With("environment=prod"))
	assert.Empty(t, r.stderr.With("environment=test"))
	require.Len(t, r.stderr.Warnings(), 1)
	assert.Contains(t, r.stderr.Warnings()[0], "variable=EVENTS_CAPACITY")
}

func TestVariablesThatStopTheStart(t *testing.T) {
	t.Parallel()
	account := relaytest.NewAccount(t, "prod")
	for _, test := range []struct {
		variables, args string
		exitStatus      int
		want            string
	}{
		{"USE_CONSUL=true LD_MOBILE_KEY_prod=mob-secret", "", 2, "USE_CONSUL: .*\nflagpipe: LD_MOBILE_KEY_prod: "},
		{"", "--config /etc/relay.conf", 2, "--config: .*Give its settings as variables"},
		{"LD_ENV_second=" + relaytest.KeyOf("prod"), "", 2, "environment second: .*belongs to another environment"},
		{"LD_ENV_second=key", "--cache flags.cache", 2, "for several, give --key-dir"},
		{"TLS_ENABLED=true TLS_CERT=c TLS_KEY=k FLAGPIPE_PEERS=http://127.0.0.1:1", "", 2, "give peers as https://"},
		{"FLAGPIPE_DRAIN=5", "", 2, "FLAGPIPE_DRAIN: .*as in 5s"},
		{"FLAGPIPE_KEY_DIR=" + t.TempDir(), "", 2, "has no key file"},
		{"FLAGPIPE_KEY_DIR=" + relaytest.KeyOf("prod"), "", 2, "--key-dir: no such file"},
		{"PROXY_CA_CERTS=" + relaytest.SaveFile(t, "text"), "", 1, "PROXY_CA_CERTS: .*no PEM certificate"},
		{"EXIT_ON_ERROR=true LD_ENV_revoked=key", "", 1, "environment revoked: .*HTTP 401"},
		{"EXIT_ON_ERROR=true INIT_TIMEOUT=1s LD_ENV_slow=" + relaytest.KeyOf("slow"), "", 1, "environment .*: no flags within 1s"},
	} {
		c := start(t, variables(account, test.variables, "prod"), append(anyPorts, strings.Fields("--from-env "+test.args)...)...)
		assert.Equal(t, test.exitStatus, c.wait(), test)
		assert.Regexp(t, "(^|\n)flagpipe: .*"+test.want+".*\n$", c.stderr.String())
		assert.NotContains(t, c.stderr.String(), "secret")
	}
	env := variables(account, "")
	env.sdkKey = relaytest.KeyOf("prod") // LD_SDK_KEY, which the Relay Proxy does not read
	c := start(t, env, append(anyPorts, "--from-env")...)
	assert.Equal(t, 2, c.wait())
	assert.Contains(t, c.stderr.String(), "set LD_ENV_name")
}

func TestTheImagesConfigFileIsRefusedIfItIsThere(t *testing.T) {
	path := relaytest.SaveFile(t, "[Main]\ntlsEnabled = true\n")
	require.ErrorContains(t, refuseConfigFile(path), path+": flagpipe does not read")
	require.NoError(t, refuseConfigFile(path+".missing"))
}

// An unknown FLAGPIPE_ name is ignored, so a typo in these files would not show.
func TestTheHelpAndTheDeploymentFilesNameRealVariables(t *testing.T) {
	var known []string
	for _, own := range ownVariables {
		known = append(known, own.name)
	}
	namesIn := func(text string) []string { return regexp.MustCompile(`FLAGPIPE_\w+`).FindAllString(text, -1) }
	assert.ElementsMatch(t, known, namesIn(serveHelp))
	for _, file := range []string{"compose.yaml", "kubernetes/flagpipe.yaml", "helm/values.yaml"} {
		text, err := os.ReadFile("../../deploy/" + file)
		require.NoError(t, err)
		require.NotEmpty(t, namesIn(string(text)), file)
		assert.Subset(t, known, namesIn(string(text)), file)
	}
}
