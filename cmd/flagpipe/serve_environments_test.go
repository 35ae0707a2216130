package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/census"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

// keyOf returns a key of the named environment. It is long enough for /status to show its end.
func keyOf(name string) string { return "sdk-secret-0000-1111-2222-" + name }

// An account is an upstream with several environments, in each of which the flag a is its name.
// It never answers the key of "slow", and accepts every event.
type account struct {
	*httptest.Server
	servers map[string]*flagtest.Server // by key

	mu       sync.Mutex
	requests []string // "METHOD /path key"
}

func newAccount(t *testing.T, names ...string) *account {
	a := &account{servers: map[string]*flagtest.Server{}}
	a.Server = httptest.NewServer(a)
	t.Cleanup(a.Close)
	for _, name := range names {
		a.add(t, name, keyOf(name))
	}
	return a
}

func (a *account) add(t *testing.T, name, key string) *flagtest.Server {
	server := flagtest.NewInMemoryServer(key)
	t.Cleanup(server.Close)
	server.SetFlag("a", fmt.Appendf(nil, "%q", name))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.servers[key] = server
	return server
}

func (a *account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Authorization")
	a.mu.Lock()
	a.requests = append(a.requests, r.Method+" "+r.URL.Path+" "+key)
	server := a.servers[key]
	a.mu.Unlock()
	switch {
	case r.Method == http.MethodPost:
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusAccepted)
	case key == keyOf("slow"):
		<-r.Context().Done()
	case server == nil:
		w.WriteHeader(http.StatusUnauthorized)
	default:
		server.ServeHTTP(w, r)
	}
}

func (a *account) seen() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Join(a.requests, "\n")
}

// variables sets up the named environments on this account, and adds more, which spaces separate.
func (a *account) variables(more string, names ...string) environment {
	list := []string{"STREAM_URI=" + a.URL, "EVENTS_HOST=" + a.URL}
	for _, name := range names {
		list = append(list, "LD_ENV_"+name+"="+keyOf(name))
	}
	return environment{variables: append(list, strings.Fields(more)...)}
}

func (r *servedRelay) flagA(key string) string {
	return r.ask(http.MethodGet, r.url+"/sdk/flags/a", key)
}

func saveIn(t *testing.T, dir, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func TestEachEnvironmentHasItsOwnFlagsCacheAndOverrides(t *testing.T) {
	t.Parallel()
	account, cache, overrides := newAccount(t, "prod", "../test"), t.TempDir(), t.TempDir()
	env := account.variables("FLAGPIPE_CACHE_DIR="+cache+" FLAGPIPE_OVERRIDES_DIR="+overrides, "prod", "../test")
	first := startServe(t, env, "--from-env")
	first.interrupt()
	require.Zero(t, first.wait())
	assert.FileExists(t, filepath.Join(cache, "prod.cache"))
	assert.FileExists(t, filepath.Join(cache, "..%2Ftest.cache"), "a name stays inside the folder")

	for _, server := range account.servers {
		server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	}
	saveIn(t, overrides, "prod.yaml", "flagValues: {a: forced}")
	r := startServe(t, env, "--from-env")
	assert.Contains(t, r.flagA(keyOf("prod")), `["prod","forced"]`)
	assert.Contains(t, r.flagA(keyOf("../test")), `["../test"]`)
	assert.Regexp(t, "^401 ", r.flagA(keyOf("other")))

	status := r.status()
	assert.True(t, status.Environments["prod"].Overridden)
	assert.False(t, status.Environments["../test"].Overridden)
	assert.Equal(t, "disconnected", status.Environments["prod"].Status, "a cache is no connection")
	metrics := r.get(r.adminURL + "/metrics")
	assert.Contains(t, metrics, `flagpipe_override_count{flagpipe_environment="prod"} 1`)
	assert.Contains(t, metrics, `flagpipe_override_count{flagpipe_environment="../test"} 0`)
	assert.Contains(t, metrics, `flagpipe_relay_refusals_total{reason="wrong_key"} 1`)
	assert.Contains(t, r.page("/flagz"), `href="flagz/..%2Ftest"`)
	assert.Contains(t, r.get(r.adminURL+"/flagz/..%2Ftest"), `"environment": "../test"`)
	assert.Regexp(t, "^404 ", r.get(r.adminURL+"/flagz/other"))
}

func TestARefusedAndASlowEnvironmentHarmNoOther(t *testing.T) {
	t.Parallel()
	r := startServe(t, newAccount(t, "prod").variables("", "prod", "revoked", "slow"), "--from-env")
	assert.Contains(t, r.flagA(keyOf("prod")), `["prod"]`)
	assert.Regexp(t, "^503 ", r.flagA(keyOf("revoked")))
	assert.Regexp(t, "^503 ", r.flagA(keyOf("slow")))
	assert.Regexp(t, "^200 ready\nenvironment revoked has no flags: .*\nenvironment slow has no flags", r.get(r.adminURL+"/readyz"))
	assert.Equal(t, "200 ready\n", r.get(r.adminURL+"/readyz/prod"))
	assert.Regexp(t, "^503 not ready", r.get(r.adminURL+"/readyz/slow"))

	require.NotEmpty(t, r.stderr.With("401"))
	for _, line := range r.stderr.With("401 Unauthorized") {
		assert.Contains(t, line, "environment=revoked")
	}
	status := r.status()
	assert.Equal(t, "degraded", status.Status)
	for name, want := range map[string]string{"prod": "connected VALID ", "revoked": "disconnected OFF ERROR_RESPONSE", "slow": "disconnected INITIALIZING "} {
		e := status.Environments[name]
		assert.Equal(t, want, e.Status+" "+e.ConnectionStatus.State+" "+e.ConnectionStatus.LastError.Kind)
	}
	r.interrupt()
	assert.Zero(t, r.wait())
}

func TestAReplicaWithNoFlagsAtAllIsNotReadyButAnswersStatus(t *testing.T) {
	r := awaitPorts(start(t, newAccount(t).variables("", "x", "y"), append(anyPorts, "--from-env")...))
	testkit.Await(t, "both refusals", func() bool { return strings.Count(r.get(r.url+"/status"), `"OFF"`) == 2 })
	assert.Regexp(t, "^503 not ready\n", r.get(r.adminURL+"/readyz"))
	assert.Equal(t, "degraded", r.status().Status)
}

func TestAKeyFolderMendsARefusedEnvironmentAndNeverCrossesTwo(t *testing.T) {
	t.Parallel()
	account, keys := newAccount(t, "prod", "test"), t.TempDir()
	saveIn(t, keys, "prod", keyOf("prod")+"\n")
	saveIn(t, keys, "test", keyOf("typo")+"\n")
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(keys, "..data")))
	r := startServe(t, environment{}, "--base-url", account.URL, "--key-dir", keys)

	saveIn(t, keys, "test", keyOf("prod")+"\n"+keyOf("typo")+"\n")
	r.awaitBody(r.adminURL+"/metrics", `flagpipe_key_file_failing{flagpipe_environment="test"} 1`)
	assert.Regexp(t, "environment=test.*belongs to another environment", r.stderr.String())
	account.servers[keyOf("prod")].SetFlag("a", []byte(`"prod 2"`))
	testkit.Await(t, "the change", func() bool { return strings.Contains(r.flagA(keyOf("prod")), "prod 2") })
	assert.Regexp(t, "^503 ", r.flagA(keyOf("typo")))
	assert.Equal(t, 1, account.servers[keyOf("prod")].Streams())

	saveIn(t, keys, "test", keyOf("test")+"\n")
	testkit.Await(t, "the right key to work", func() bool { return strings.Contains(r.flagA(keyOf("test")), `["test"]`) })
	assert.Contains(t, r.get(r.adminURL+"/metrics"), `flagpipe_key_file_failing{flagpipe_environment="test"} 0`)
}

func TestAReplicaThatStartsInAnOutageTakesItsPeersNewerFlags(t *testing.T) {
	t.Parallel()
	account, cache, overrides := newAccount(t, "prod", "test"), t.TempDir(), t.TempDir()
	saveIn(t, overrides, "test.yaml", "flagValues: {a: forced}")
	survivor := startServe(t, account.variables("FLAGPIPE_OVERRIDES_DIR="+overrides, "prod", "test"), "--from-env")
	env := account.variables("FLAGPIPE_CACHE_DIR="+cache+" FLAGPIPE_PEERS="+survivor.url, "prod", "test")
	first := startServe(t, env, "--from-env")
	first.interrupt()
	require.Zero(t, first.wait())
	require.NoError(t, os.Remove(filepath.Join(cache, "test.cache")))

	account.servers[keyOf("prod")].SetFlag("a", []byte(`"newer"`))
	testkit.Await(t, "the change", func() bool { return strings.Contains(survivor.flagA(keyOf("prod")), "newer") })
	for _, server := range account.servers {
		server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	}
	r := startServe(t, env, "--from-env")
	assert.Contains(t, r.flagA(keyOf("prod")), `["newer"]`, "and never its own cache's")
	assert.Contains(t, r.flagA(keyOf("test")), `["test"]`, "without the peer's override")
	assert.Contains(t, r.get(r.adminURL+"/flagz/prod"), `"role": "backup"`)
}

func TestAMistypedNewKeyShowsAndStopsNothing(t *testing.T) {
	t.Parallel()
	account, keys := newAccount(t, "prod"), t.TempDir()
	saveIn(t, keys, "prod", keyOf("prod")+"\n")
	r := startServe(t, account.variables("USE_EVENTS=true FLAGPIPE_KEY_DIR="+keys), "--from-env")
	saveIn(t, keys, "prod", keyOf("typo")+"\n"+keyOf("prod")+"\n")
	r.awaitBody(r.adminURL+"/metrics", `flagpipe_key_refused{flagpipe_environment="prod"} 1`)
	assert.Contains(t, r.page("/flagz"), "The new SDK key is refused")

	account.servers[keyOf("prod")].SetFlag("a", []byte("2"))
	testkit.Await(t, "the change", func() bool { return strings.Contains(r.flagA(keyOf("prod")), "[2]") })
	r.ask(http.MethodPost, r.url+"/bulk", keyOf("prod"))
	testkit.Await(t, "events with the key that works", func() bool { return strings.Contains(account.seen(), "POST /bulk "+keyOf("prod")) })
}

func TestARestartCarriesOnWithTheKeyThatWorked(t *testing.T) {
	t.Parallel()
	account, keys := newAccount(t, "prod"), t.TempDir()
	variables := account.variables("FLAGPIPE_KEY_DIR=" + keys + " FLAGPIPE_CACHE_DIR=" + t.TempDir())
	saveIn(t, keys, "prod", keyOf("prod")+"\n")
	first := startServe(t, variables, "--from-env")
	first.interrupt()
	require.Zero(t, first.wait())

	saveIn(t, keys, "prod", keyOf("new")+"\n"+keyOf("prod")+"\n")
	account.servers[keyOf("prod")].SetFlag("a", []byte("2"))
	second := startServe(t, variables, "--from-env")
	second.awaitBody(second.adminURL+"/metrics", `flagpipe_key_refused{flagpipe_environment="prod"} 1`)
	assert.Contains(t, second.flagA(keyOf("prod")), "[2]")

	saveIn(t, keys, "prod", "SDK_KEY="+keyOf("new")+"\n")
	testkit.Await(t, "the page", func() bool { return strings.Contains(second.page("/flagz/prod"), "The key file cannot be used") })
	assert.NotContains(t, second.page("/flagz/prod"), "secret")
	second.interrupt()
	require.Zero(t, second.wait())

	saveIn(t, keys, "prod", keyOf("new")+"\n"+keyOf("prod")+"\n")
	account.add(t, "renewed", keyOf("new"))
	third := startServe(t, variables, "--from-env")
	testkit.Await(t, "the new key's data", func() bool { return strings.Contains(third.flagA(keyOf("prod")), "renewed") })
}

// page returns an admin page as a browser gets it.
func (r *servedRelay) page(path string) string {
	resp := r.send(http.MethodGet, r.adminURL+path, nil, "Accept", "text/html")
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	require.Contains(r.t, string(body), "</html>", "the template ran to its end")
	return string(body)
}

func (r *servedRelay) status() (status proxyStatus) {
	body, ok := strings.CutPrefix(r.ask(http.MethodGet, r.url+"/status", ""), "200 ")
	require.True(r.t, ok, body)
	assert.NotContains(r.t, body, "secret")
	require.NoError(r.t, json.Unmarshal([]byte(body), &status))
	return status
}

func TestTheAdminPortShowsWhoIsConnected(t *testing.T) {
	t.Parallel()
	keys, newKey, oldKey := t.TempDir(), keyOf("prod"), keyOf("former")
	saveIn(t, keys, "prod", newKey+"\n"+oldKey+"\n")
	r := startServe(t, newAccount(t, "prod", "test").variables("FLAGPIPE_MAX_STREAMS=3 FLAGPIPE_KEY_DIR="+keys, "test"), "--from-env")
	connect := func(path, key, userAgent string) io.Closer {
		return r.send(http.MethodGet, r.url+path, nil, "Authorization", key, "User-Agent", userAgent).Body
	}
	connect("/sdk/stream", newKey, "GoClient/7.15.4")
	connect("/sdk/stream", newKey, "GoClient/7.15.4")
	old := connect("/all", oldKey, "<script>/\"1\xff")
	connect("/all", newKey, "Refused/1")
	connect("/all", keyOf("test"), "PythonClient/9")

	series := func(name, key, rest string) string {
		return fmt.Sprintf("flagpipe_relay_client_streams{flagpipe_environment=%q,key_id=%q,%s\n", name, census.KeyID(key), rest)
	}
	metrics, onOldKey := r.get(r.adminURL+"/metrics"), series("prod", oldKey, `protocol="fdv1",sdk="<script>",sdk_version="\"1?"} 1`)
	assert.Contains(t, metrics, series("prod", newKey, `protocol="fdv2",sdk="GoClient",sdk_version="7.15.4"} 2`))
	assert.Contains(t, metrics, series("test", keyOf("test"), `protocol="fdv1",sdk="PythonClient",sdk_version="9"} 1`))
	assert.Contains(t, metrics, onOldKey)
	assert.NotContains(t, metrics, "Refused")
	for _, page := range []string{r.page("/flagz"), r.page("/flagz/prod")} {
		assert.Regexp(t, "GoClient.*7.15.4.*fdv2</td><td>2<", page)
		assert.Contains(t, page, "&lt;script&gt;")
		assert.NotContains(t, page+metrics, "secret")
	}
	assert.NotContains(t, r.page("/flagz/prod"), "PythonClient")
	assert.Equal(t, "sdk-******-****-****-****-*ormer", r.status().Environments["prod"].ExpiringSDKKey)

	require.NoError(t, old.Close())
	testkit.Await(t, "the stream to be gone", func() bool { return !strings.Contains(r.get(r.adminURL+"/metrics"), onOldKey) })
	r.flagA(oldKey)
	r.awaitBody(r.adminURL+"/metrics", fmt.Sprintf(`flagpipe_relay_key_requests_total{flagpipe_environment="prod",key_id=%q} 2`, census.KeyID(oldKey)))
}

func TestAnIdleEnvironmentCostsUnderAMegabyte(t *testing.T) {
	var names []string
	for i := range 200 {
		names = append(names, fmt.Sprint("env", i))
	}
	env := newAccount(t, names...).variables("FLAGPIPE_CACHE_DIR="+t.TempDir()+" FLAGPIPE_OVERRIDES_DIR="+t.TempDir(), names...)
	inUse := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapInuse + stats.StackInuse)
	}
	before := inUse()
	r := startServe(t, env, "--from-env")
	r.awaitBody(r.url+"/status", `"healthy"`)
	assert.Equal(t, len(names), strings.Count(r.get(r.adminURL+"/metrics"), "\nflagpipe_ready{"))
	each := (inUse() - before) / len(names)
	t.Logf("%d KB for each environment, the upstream's end of its connection included", each>>10)
	assert.Less(t, each, 1<<20)
}
