package server

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/census"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/keyfile"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

// named returns the config of some environments that stream from an account, as with --from-env.
func named(a *relaytest.Account, names ...string) Config {
	cfg := Config{Sources: feed.Sources{BaseURL: a.URL, StreamOnly: true}, DisconnectedAfter: time.Minute}
	for _, name := range names {
		cfg.Environments = append(cfg.Environments, Environment{Name: name, SDKKey: relaytest.KeyOf(name)})
	}
	return cfg
}

// withKeyFiles adds an environment for each key file in dir.
func withKeyFiles(t *testing.T, cfg Config, dir string) Config {
	files, err := keyfile.InFolder(dir)
	require.NoError(t, err)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		cfg.Environments = append(cfg.Environments, Environment{Name: name, KeyFile: files[name]})
	}
	return cfg
}

func TestEachEnvironmentHasItsOwnFlagsCacheAndOverrides(t *testing.T) {
	t.Parallel()
	account, cache, overrides := relaytest.NewAccount(t, "prod", "../test"), t.TempDir(), t.TempDir()
	cfg := named(account, "prod", "../test")
	cfg.CacheDir, cfg.OverridesDir = cache, overrides
	require.NoError(t, startReady(t, cfg).stop())
	assert.FileExists(t, filepath.Join(cache, "prod.cache"))
	assert.FileExists(t, filepath.Join(cache, "..%2Ftest.cache"), "a name stays inside the folder")

	account.Fail()
	relaytest.SaveIn(t, overrides, "prod.yaml", "flagValues: {a: forced}")
	r := startReady(t, cfg)
	assert.Contains(t, r.FlagA(relaytest.KeyOf("prod")), `["prod","forced"]`)
	assert.Contains(t, r.FlagA(relaytest.KeyOf("../test")), `["../test"]`)
	assert.Regexp(t, "^401 ", r.FlagA(relaytest.KeyOf("other")))

	status := r.Status()
	assert.True(t, status.Environments["prod"].Overridden)
	assert.False(t, status.Environments["../test"].Overridden)
	assert.Equal(t, "disconnected", status.Environments["prod"].Status, "a cache is no connection")
	metrics := r.Get(r.AdminURL + "/metrics")
	assert.Contains(t, metrics, `flagpipe_items_overridden{flagpipe_environment="prod"} 1`)
	assert.Contains(t, metrics, `flagpipe_items_overridden{flagpipe_environment="../test"} 0`)
	assert.Contains(t, metrics, `flagpipe_relay_refusals_total{reason="wrong_key"} 1`)
	assert.Contains(t, r.Page("/flagz"), `href="flagz/..%2Ftest"`)
	assert.Contains(t, r.Get(r.AdminURL+"/flagz/..%2Ftest"), `"environment": "../test"`)
	assert.Regexp(t, "^404 ", r.Get(r.AdminURL+"/flagz/other"))
}

func TestARefusedAndASlowEnvironmentHarmNoOther(t *testing.T) {
	t.Parallel()
	r := startReady(t, named(relaytest.NewAccount(t, "prod"), "prod", "revoked", "slow"))
	assert.Contains(t, r.FlagA(relaytest.KeyOf("prod")), `["prod"]`)
	assert.Regexp(t, "^503 ", r.FlagA(relaytest.KeyOf("revoked")))
	assert.Regexp(t, "^503 ", r.FlagA(relaytest.KeyOf("slow")))
	assert.Regexp(t, "^200 ready\nenvironment revoked has no flags: .*\nenvironment slow has no flags", r.Get(r.AdminURL+"/readyz"))
	assert.Equal(t, "200 ready\n", r.Get(r.AdminURL+"/readyz/prod"))
	assert.Regexp(t, "^503 not ready", r.Get(r.AdminURL+"/readyz/slow"))

	require.NotEmpty(t, r.logs.With("401"))
	for _, line := range r.logs.With("401 Unauthorized") {
		assert.Contains(t, line, "environment=revoked")
	}
	status := r.Status()
	assert.Equal(t, "degraded", status.Status)
	for name, want := range map[string]string{"prod": "connected VALID ", "revoked": "disconnected OFF ERROR_RESPONSE", "slow": "disconnected INITIALIZING "} {
		e := status.Environments[name]
		assert.Equal(t, want, e.Status+" "+e.ConnectionStatus.State+" "+e.ConnectionStatus.LastError.Kind)
	}
	assert.NoError(t, r.stop())
}

func TestAReplicaWithNoFlagsAtAllIsNotReadyButAnswersStatus(t *testing.T) {
	r := start(t, named(relaytest.NewAccount(t), "x", "y"))
	testkit.Await(t, "both refusals", func() bool { return strings.Count(r.Get(r.URL+"/status"), `"OFF"`) == 2 })
	assert.Regexp(t, "^503 not ready\n", r.Get(r.AdminURL+"/readyz"))
	assert.Equal(t, "degraded", r.Status().Status)
}

func TestAKeyFolderMendsARefusedEnvironmentAndNeverCrossesTwo(t *testing.T) {
	t.Parallel()
	account, keys := relaytest.NewAccount(t, "prod", "test"), t.TempDir()
	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("prod")+"\n")
	relaytest.SaveIn(t, keys, "test", relaytest.KeyOf("typo")+"\n")
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(keys, "..data")))
	r := startReady(t, withKeyFiles(t, Config{Sources: feed.Sources{BaseURL: account.URL}}, keys))
	r.AwaitBody(r.AdminURL+"/flagz", "The SDK key is refused")
	assert.Regexp(t, "^503 ", r.FlagA(relaytest.KeyOf("test")), "its real clients would give up at a 401")

	relaytest.SaveIn(t, keys, "test", relaytest.KeyOf("prod")+"\n"+relaytest.KeyOf("typo")+"\n")
	r.AwaitBody(r.AdminURL+"/metrics", `flagpipe_key_file_failing{flagpipe_environment="test"} 1`)
	assert.Regexp(t, "environment=test.*belongs to another environment", r.logs.String())
	account.Upstream("prod").SetFlag("a", []byte(`"prod 2"`))
	testkit.Await(t, "the change", func() bool { return strings.Contains(r.FlagA(relaytest.KeyOf("prod")), "prod 2") })
	assert.Regexp(t, "^503 ", r.FlagA(relaytest.KeyOf("typo")))
	assert.Equal(t, 1, account.Upstream("prod").Streams())

	relaytest.SaveIn(t, keys, "test", relaytest.KeyOf("test")+"\n")
	testkit.Await(t, "the right key to work", func() bool { return strings.Contains(r.FlagA(relaytest.KeyOf("test")), `["test"]`) })
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_key_file_failing{flagpipe_environment="test"} 0`)
	assert.Regexp(t, "^401 ", r.FlagA(relaytest.KeyOf("unknown")))
}

func TestAReplicaThatStartsInAnOutageTakesItsPeersNewerFlags(t *testing.T) {
	t.Parallel()
	account, cache, overrides := relaytest.NewAccount(t, "prod", "test"), t.TempDir(), t.TempDir()
	relaytest.SaveIn(t, overrides, "test.yaml", "flagValues: {a: forced}")
	cfg := named(account, "prod", "test")
	cfg.OverridesDir = overrides
	survivor := startReady(t, cfg)
	cfg.OverridesDir, cfg.CacheDir, cfg.Peers = "", cache, []string{survivor.URL}
	require.NoError(t, startReady(t, cfg).stop())
	require.NoError(t, os.Remove(filepath.Join(cache, "test.cache")))

	account.Upstream("prod").SetFlag("a", []byte(`"newer"`))
	testkit.Await(t, "the change", func() bool { return strings.Contains(survivor.FlagA(relaytest.KeyOf("prod")), "newer") })
	account.Fail()
	r := startReady(t, cfg)
	assert.Contains(t, r.FlagA(relaytest.KeyOf("prod")), `["newer"]`, "and never its own cache's")
	assert.Contains(t, r.FlagA(relaytest.KeyOf("test")), `["test"]`, "without the peer's override")
	assert.Contains(t, r.Get(r.AdminURL+"/flagz/prod"), `"role": "backup"`)
}

func TestAMistypedNewKeyShowsAndStopsNothing(t *testing.T) {
	t.Parallel()
	account, keys := relaytest.NewAccount(t, "prod"), t.TempDir()
	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("prod")+"\n")
	cfg := withKeyFiles(t, named(account), keys)
	cfg.EventsURL = account.URL
	r := startReady(t, cfg)
	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("typo")+"\n"+relaytest.KeyOf("prod")+"\n")
	r.AwaitBody(r.AdminURL+"/metrics", `flagpipe_key_refused{flagpipe_environment="prod"} 1`)
	assert.Contains(t, r.Page("/flagz"), "The new SDK key is refused")

	account.Upstream("prod").SetFlag("a", []byte("2"))
	testkit.Await(t, "the change", func() bool { return strings.Contains(r.FlagA(relaytest.KeyOf("prod")), "[2]") })
	r.Ask(http.MethodPost, r.URL+"/bulk", relaytest.KeyOf("prod"))
	testkit.Await(t, "events with the key that works", func() bool { return strings.Contains(account.Seen(), "POST /bulk "+relaytest.KeyOf("prod")) })
}

func TestARestartCarriesOnWithTheKeyThatWorked(t *testing.T) {
	t.Parallel()
	account, keys := relaytest.NewAccount(t, "prod"), t.TempDir()
	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("prod")+"\n")
	cfg := withKeyFiles(t, named(account), keys)
	cfg.CacheDir = t.TempDir()
	require.NoError(t, startReady(t, cfg).stop())

	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("new")+"\n"+relaytest.KeyOf("prod")+"\n")
	account.Upstream("prod").SetFlag("a", []byte("2"))
	second := startReady(t, cfg)
	second.AwaitBody(second.AdminURL+"/metrics", `flagpipe_key_refused{flagpipe_environment="prod"} 1`)
	assert.Contains(t, second.FlagA(relaytest.KeyOf("prod")), "[2]")

	relaytest.SaveIn(t, keys, "prod", "SDK_KEY="+relaytest.KeyOf("new")+"\n")
	testkit.Await(t, "the page", func() bool { return strings.Contains(second.Page("/flagz/prod"), "The key file cannot be used") })
	assert.NotContains(t, second.Page("/flagz/prod"), "secret")
	require.NoError(t, second.stop())

	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("new")+"\n"+relaytest.KeyOf("prod")+"\n")
	account.Add(t, "renewed", relaytest.KeyOf("new"))
	third := startReady(t, cfg)
	testkit.Await(t, "the new key's data", func() bool { return strings.Contains(third.FlagA(relaytest.KeyOf("prod")), "renewed") })
}

func TestTheAdminPortShowsWhoIsConnected(t *testing.T) {
	t.Parallel()
	keys, newKey, oldKey := t.TempDir(), relaytest.KeyOf("prod"), relaytest.KeyOf("former")
	relaytest.SaveIn(t, keys, "prod", newKey+"\n"+oldKey+"\n")
	cfg := withKeyFiles(t, named(relaytest.NewAccount(t, "prod", "test"), "test"), keys)
	cfg.MaxStreams = 3
	r := startReady(t, cfg)
	connect := func(path, key, userAgent string) io.Closer {
		return r.Send(http.MethodGet, r.URL+path, nil, "Authorization", key, "User-Agent", userAgent).Body
	}
	connect("/sdk/stream", newKey, "GoClient/7.15.4")
	connect("/sdk/stream", newKey, "GoClient/7.15.4")
	old := connect("/all", oldKey, "<script>/\"1\xff")
	connect("/all", newKey, "Refused/1")
	connect("/all", relaytest.KeyOf("test"), "PythonClient/9")
	testkit.Await(t, "the streams, which count from their first event", func() bool {
		metrics := r.Get(r.AdminURL + "/metrics")
		return strings.Count(metrics, "\nflagpipe_relay_client_streams{") == 3 && strings.Contains(metrics, `"7.15.4"} 2`)
	})

	series := func(name, key, rest string) string {
		return fmt.Sprintf("flagpipe_relay_client_streams{flagpipe_environment=%q,key_id=%q,%s\n", name, census.KeyID(key), rest)
	}
	metrics, onOldKey := r.Get(r.AdminURL+"/metrics"), series("prod", oldKey, `protocol="fdv1",sdk="<script>",sdk_version="\"1?"} 1`)
	assert.Contains(t, metrics, series("prod", newKey, `protocol="fdv2",sdk="GoClient",sdk_version="7.15.4"} 2`))
	assert.Contains(t, metrics, series("test", relaytest.KeyOf("test"), `protocol="fdv1",sdk="PythonClient",sdk_version="9"} 1`))
	assert.Contains(t, metrics, onOldKey)
	assert.NotContains(t, metrics, "Refused")
	for _, page := range []string{r.Page("/flagz"), r.Page("/flagz/prod")} {
		assert.Regexp(t, "GoClient.*7.15.4.*fdv2</td><td>2<", page)
		assert.Contains(t, page, "&lt;script&gt;")
		assert.NotContains(t, page+metrics, "secret")
	}
	assert.NotContains(t, r.Page("/flagz/prod"), "PythonClient")
	assert.Equal(t, "sdk-******-****-****-****-*ormer", r.Status().Environments["prod"].ExpiringSDKKey)

	require.NoError(t, old.Close())
	testkit.Await(t, "the stream to be gone", func() bool { return !strings.Contains(r.Get(r.AdminURL+"/metrics"), onOldKey) })
	r.FlagA(oldKey)
	r.AwaitBody(r.AdminURL+"/metrics", fmt.Sprintf(`flagpipe_relay_key_requests_total{flagpipe_environment="prod",key_id=%q} 2`, census.KeyID(oldKey)))
}

func TestAnIdleEnvironmentCostsUnderAMegabyte(t *testing.T) {
	var names []string
	for i := range 200 {
		names = append(names, fmt.Sprint("env", i))
	}
	cfg := named(relaytest.NewAccount(t, names...), names...)
	cfg.CacheDir, cfg.OverridesDir = t.TempDir(), t.TempDir()
	inUse := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapInuse + stats.StackInuse)
	}
	before := inUse()
	r := startReady(t, cfg)
	r.AwaitBody(r.URL+"/status", `"healthy"`)
	assert.Equal(t, len(names), strings.Count(r.Get(r.AdminURL+"/metrics"), "\nflagpipe_ready{"))
	each := (inUse() - before) / len(names)
	t.Logf("%d KB for each environment, the upstream's end of its connection included", each>>10)
	assert.Less(t, each, 1<<20)
}
