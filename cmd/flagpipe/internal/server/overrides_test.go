package server

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

var prodKey, testKey = relaytest.KeyOf("prod"), relaytest.KeyOf("test")

// withOverridesDir returns the config of the environments prod and test.
func withOverridesDir(t *testing.T) (*relaytest.Account, Config) {
	account := relaytest.NewAccount(t, "prod", "test")
	cfg := named(account, "prod", "test")
	cfg.OverridesDir = t.TempDir()
	return account, cfg
}

func (r *running) awaitFlagA(t *testing.T, key, want string) {
	t.Helper()
	testkit.Await(t, want, func() bool { return strings.Contains(r.FlagA(key), want) })
}

// field returns one field of an admin page's JSON.
func (r *running) field(t *testing.T, path, name string) string {
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(r.Get(r.AdminURL+path), "200 ")), &fields))
	return string(fields[name])
}

func TestAValueOfTheWrongTypeIsRefusedByName(t *testing.T) {
	t.Parallel()
	_, cfg := withOverridesDir(t)
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: forced}")
	r := startReady(t, cfg)
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: false, b: 1}")
	r.AwaitBody(r.AdminURL+"/flagz/prod", `"refused": true`)

	assert.Contains(t, r.FlagA(prodKey), `["prod","forced"]`)
	page := html.UnescapeString(r.Page("/flagz/prod"))
	assert.Regexp(t, `(?s)An override is refused.*the override of "a" is refused: its value is a boolean.*2 items overridden`, page)
	assert.Contains(t, r.Page("/flagz"), "An override is refused")
	assert.NotRegexp(t, "cannot be read|not read", page+r.Page("/flagz"))
}

func TestAStartWithAValueOfTheWrongTypeStopsARollout(t *testing.T) {
	t.Parallel()
	_, cfg := withOverridesDir(t)
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: false, b: 1}")
	r := start(t, cfg)
	r.AwaitBody(r.AdminURL+"/readyz/test", "200 ready")
	r.awaitFlagA(t, prodKey, `["prod"]`)

	const why = `the overrides have a mistake, and no set is kept: .*the override of \\"a\\"`
	assert.Regexp(t, "^503 not ready\nenvironment prod is not ready: "+why, r.Get(r.AdminURL+"/readyz"))
	assert.Regexp(t, "^503 not ready: "+why, r.Get(r.AdminURL+"/readyz/prod"))
	assert.Regexp(t, "^412 ", r.Get(r.URL+"/status?expect=status=healthy"))
	assert.Regexp(t, "(?s)served, and an override may be missing.*An override is refused.*No set was kept", r.Page("/flagz/prod"))
	assert.Regexp(t, "^200 ", r.Ask(http.MethodGet, r.URL+"/sdk/flags/b", prodKey))

	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: forced}")
	r.AwaitBody(r.AdminURL+"/readyz", "200 ready")
}

func TestAValueOfTheWrongTypeStopsARolloutAlsoInAnEnvironmentThatIsSlowToStart(t *testing.T) {
	t.Parallel()
	account, cfg := withOverridesDir(t)
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: false}")
	account.Upstream("prod").Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	r := start(t, cfg)
	r.AwaitBody(r.AdminURL+"/readyz", "200 ready")
	account.Upstream("prod").Restore()
	r.AwaitBody(r.AdminURL+"/readyz", "503 not ready\nenvironment prod is not ready")
}

func TestAStartWithNoOverridesFolderStopsARolloutUntilItIsThere(t *testing.T) {
	t.Parallel()
	_, cfg := withOverridesDir(t)
	cfg.OverridesDir, cfg.CacheDir = filepath.Join(cfg.OverridesDir, "overides"), t.TempDir()
	r := start(t, cfg)
	r.awaitFlagA(t, prodKey, `["prod"]`)
	r.AwaitBody(r.AdminURL+"/readyz/prod", "its folder does not exist")
	assert.Regexp(t, "^503 ", r.Get(r.AdminURL+"/readyz"))
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_override_failing{flagpipe_environment="prod"} 1`)

	require.NoError(t, os.Mkdir(cfg.OverridesDir, 0o700))
	r.AwaitBody(r.AdminURL+"/readyz", "200 ready")
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_override_failing{flagpipe_environment="prod"} 0`)
}

func TestAnEnvironmentsFilesApplyTogether(t *testing.T) {
	t.Parallel()
	_, cfg := withOverridesDir(t)
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yml", "flagValues: {a: from yml}")
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {b: 1}")
	r := startReady(t, cfg)
	assert.Contains(t, r.FlagA(prodKey), "from yml")
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_items_overridden{flagpipe_environment="prod"} 2`)

	relaytest.SaveIn(t, cfg.OverridesDir, "test.json", `{"flagValues": {"a": "from json"}}`)
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.json", `{"flagValues": {"a": "a rival"}}`)
	r.awaitFlagA(t, testKey, "from json")
	r.AwaitBody(r.AdminURL+"/flagz/prod", "is also in")
	assert.Regexp(t, `prod\.json.*is also in.*prod\.yml`, r.field(t, "/flagz/prod", "overrides"))
	assert.Contains(t, r.FlagA(prodKey), "from yml")
	assert.Empty(t, r.field(t, "/flagz", "overridesDir"))
}

func TestAFileThatNoEnvironmentReadsIsNamedAndStopsNothing(t *testing.T) {
	t.Parallel()
	_, cfg := withOverridesDir(t)
	dir := cfg.OverridesDir
	require.NoError(t, os.Mkdir(filepath.Join(dir, "..2026_01_02"), 0o700)) // as the kubelet lays out a ConfigMap
	relaytest.SaveIn(t, dir, "..2026_01_02/prod.yaml", "flagValues: {a: forced}")
	require.NoError(t, os.Symlink("..2026_01_02", filepath.Join(dir, "..data")))
	require.NoError(t, os.Symlink("..data/prod.yaml", filepath.Join(dir, "prod.yaml")))
	relaytest.SaveIn(t, dir, "overrides.yaml", "flagValues: {a: [")
	r := startReady(t, cfg)
	r.AwaitBody(r.AdminURL+"/flagz", "overrides.yaml")

	relaytest.SaveIn(t, dir, "<b>.yaml", "")
	r.AwaitBody(r.AdminURL+"/flagz", `"count": 2`)
	for _, path := range []string{"/flagz", "/flagz/test"} {
		assert.JSONEq(t, `{"count": 2, "ignored": ["<b>.yaml", "overrides.yaml"]}`, r.field(t, path, "overridesDir"))
		assert.Contains(t, r.Page(path), "<code>&lt;b&gt;.yaml</code>, <code>overrides.yaml</code>")
	}
	assert.Len(t, r.logs.With("overrides file ignored"), 2)
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), "flagpipe_relay_overrides_ignored 2")
	assert.Equal(t, "200 ready\n", r.Get(r.AdminURL+"/readyz"))
	assert.Contains(t, r.FlagA(prodKey), "forced")

	require.NoError(t, os.Remove(filepath.Join(dir, "<b>.yaml")))
	require.NoError(t, os.Remove(filepath.Join(dir, "overrides.yaml")))
	testkit.Await(t, "the notice to go", func() bool { return r.field(t, "/flagz", "overridesDir") == "" })
	require.NoError(t, os.RemoveAll(dir))
	testkit.Await(t, "a notice", func() bool { return strings.Contains(r.Page("/flagz"), "The overrides folder cannot be read") })
}

func TestAStartWithBrokenOverridesStopsARolloutUnlessASetIsKept(t *testing.T) {
	t.Parallel()
	account, cfg := withOverridesDir(t)
	cfg.CacheDir = t.TempDir()
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: [")
	r := start(t, cfg)
	r.AwaitBody(r.AdminURL+"/readyz/test", "200 ready")
	r.AwaitBody(r.AdminURL+"/flagz/prod", `"state": "valid"`)
	assert.Never(t, func() bool { return r.server.readiness.ready(r.server.envs(), r.server.startedAt) }, stragglerWait+5*startLookEvery, startLookEvery)

	const why = `the overrides cannot be read, and no set is kept: .*prod\.yaml.*not valid YAML`
	assert.Regexp(t, "^503 not ready\nenvironment prod has no flags: "+why, r.Get(r.AdminURL+"/readyz"))
	assert.Regexp(t, "^503 not ready: "+why, r.Get(r.AdminURL+"/readyz/prod"))
	assert.Regexp(t, "^503 ", r.FlagA(prodKey))
	assert.Regexp(t, "^200 ", r.FlagA(testKey))
	assert.Regexp(t, "(?s)Nothing is served until the overrides are read.*prod.yaml.*No set was kept", r.Page("/flagz/prod"))
	assert.Equal(t, "degraded", r.Status().Status)

	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: forced}")
	r.AwaitBody(r.AdminURL+"/readyz/prod", "200 ready")
	assert.Equal(t, "200 ready\n", r.Get(r.AdminURL+"/readyz"))
	assert.Contains(t, r.FlagA(prodKey), "forced")
	require.NoError(t, r.stop())

	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: [")
	for _, before := range []func(){func() {}, account.Fail} {
		before()
		r = startReady(t, cfg)
		r.AwaitBody(r.AdminURL+"/readyz/prod", "200 ready")
		assert.Contains(t, r.FlagA(prodKey), "forced")
		assert.Regexp(t, "(?s)The overrides cannot be read.*The last good set stays in force", r.Page("/flagz/prod"))
		require.NoError(t, r.stop())
	}
}

func TestOverridesWaitForDataAndAreNotCounted(t *testing.T) {
	t.Parallel()
	account, cfg := withOverridesDir(t)
	account.Fail()
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: forced}")
	r := start(t, cfg)
	r.AwaitBody(r.AdminURL+"/metrics", `flagpipe_override_waiting{flagpipe_environment="prod"} 1`)
	metrics := r.Get(r.AdminURL + "/metrics")
	assert.NotContains(t, metrics, "flagpipe_override_active")
	for _, name := range []string{"items_overridden", "items_held", "override_digest"} {
		assert.Contains(t, metrics, "flagpipe_"+name+`{flagpipe_environment="prod"} 0`)
	}
	assert.JSONEq(t, `{"count": 0, "items": [], "loaded": true, "waiting": {"count": 1, "items": [{"kind": "flag", "key": "a"}]}}`, r.field(t, "/flagz/prod", "overrides"))
	assert.Contains(t, r.field(t, "/flagz/prod?flag=a", "item"), `"overridden": false`)
	assert.Regexp(t, "(?s)There is no data.*The overrides wait for data.*An override that waits", r.Page("/flagz/prod?flag=a"))

	account.Upstream("prod").Restore()
	r.AwaitBody(r.AdminURL+"/metrics", `flagpipe_items_overridden{flagpipe_environment="prod"} 1`)
	assert.NotContains(t, r.Page("/flagz/prod"), "wait for data")
}

func TestTheStatusSaysWhomTheOverridesHaveNotReached(t *testing.T) {
	t.Parallel()
	upstream := relaytest.NewUpstream(t)
	cfg := single(upstream)
	cfg.Sources.Options.CachePath = filepath.Join(t.TempDir(), "flags.cache")
	require.NoError(t, startReady(t, cfg).stop())
	upstream.SetFlag("a", []byte("2"))
	ahead := startReady(t, single(upstream))
	selector := regexp.MustCompile(`"state":"([^"]+)"`).FindStringSubmatch(ahead.Get(ahead.URL + "/sdk/poll"))[1]

	upstream.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	cfg.Sources.Overrides = relaytest.SaveFile(t, "flagValues: {a: 3}")
	r := startReady(t, cfg)
	ask := func(path, userAgent string) int {
		return r.Send(http.MethodGet, r.URL+path, nil, "Authorization", sdkKey, "User-Agent", userAgent, "X-Forwarded-For", "192.0.2.7, 192.0.2.1").StatusCode //nolint:bodyclose // in the cleanup
	}
	require.Equal(t, http.StatusOK, ask("/sdk/poll", "Served/1"))
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), "flagpipe_relay_refused_clients 0")
	require.Equal(t, http.StatusServiceUnavailable, ask("/sdk/stream?basis="+selector, "NodeJSClient/9.13.7"))
	require.Equal(t, http.StatusServiceUnavailable, ask("/sdk/stream?basis="+selector, "NodeJSClient/9.13.7"))
	require.Equal(t, http.StatusServiceUnavailable, ask("/sdk/poll?basis="+selector, "<script>/1"))

	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), "flagpipe_relay_refused_clients 2")
	assert.Regexp(t, `"sdk": "NodeJSClient",\s+"version": "9.13.7",\s+"address": "127.0.0.1",\s+"forwardedFor": "192.0.2.7"`, r.field(t, "/flagz", "clients"))
	assert.Regexp(t, "(?s)The overrides have not reached these clients.*&lt;script&gt;.*NodeJSClient.*127.0.0.1, for 192.0.2.7", r.Page("/flagz"))
}

func TestALookUpShowsWhatAnOverrideServesAndWhatIsBeneath(t *testing.T) {
	t.Parallel()
	account, cfg := withOverridesDir(t)
	account.Upstream("prod").Apply(pipeline.Put(pipeline.KindFlag, "a", 2, fmt.Appendf(nil, `{"key":"a","version":2,"on":true,
		"variations":["<script>%c","unused","%s","no share"],"offVariation":1,"targets":[{"variation":0,"values":["a user"]}],
		"fallthrough":{"rollout":{"variations":[{"variation":2,"weight":100000},{"variation":3,"weight":0}]}}}`, 0x9b, strings.Repeat("x", 1<<16))))
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: forced}")
	r := startReady(t, cfg)

	var environments []struct {
		Item struct {
			Serves     []string
			Underlying struct{ Serves []string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(r.field(t, "/flagz?flag=a", "environments")), &environments))
	assert.Equal(t, []string{"forced"}, environments[0].Item.Serves)
	assert.Equal(t, []string{"<script>\u009b", `"` + strings.Repeat("x", 999) + "…"}, environments[0].Item.Underlying.Serves)
	assert.Empty(t, environments[1].Item.Serves, "a flag with no override shows no value")
	for _, path := range []string{"/flagz?flag=a", "/flagz/prod?flag=a"} {
		assert.Regexp(t, "(?s)An override.*forced.*version 2.*&lt;script&gt;", r.Page(path))
		assert.NotRegexp(t, "<script|a user|unused", r.Page(path))
		assert.NotRegexp(t, "<script|a user|\u009b", r.Get(r.AdminURL+path))
	}
}

func TestASecondUndoKeepsWhatItsFileHeld(t *testing.T) {
	t.Parallel()
	account, cfg := withOverridesDir(t)
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.json", `{"flagValues": {"killed": false}, "segments": {"beta": {"included": ["ada"]}}}`)
	r := startReady(t, cfg)
	before := time.Now().UTC().Format(time.RFC3339Nano)
	account.Upstream("prod").SetFlag("a", []byte(`"bad"`))
	r.AwaitBody(r.AdminURL+"/flagz/prod?undo="+before, "200 ")

	relaytest.SaveIn(t, cfg.OverridesDir, "prod.json", strings.TrimPrefix(r.Get(r.AdminURL+"/flagz/prod?undo="+before), "200 "))
	r.awaitFlagA(t, prodKey, `["prod"]`)
	assert.Contains(t, r.Ask(http.MethodGet, r.URL+"/sdk/flags/killed", prodKey), `[false]`)
	assert.Contains(t, r.Ask(http.MethodGet, r.URL+"/sdk/segments/beta", prodKey), `["ada"]`)
	assert.Contains(t, r.Page("/flagz/prod"), "An override has a key that the server does not")
	assert.Contains(t, r.Get(r.AdminURL+"/flagz/prod?undo="+before), "flag a: it is overridden already")
}

func TestABadPushIsUndoneFromTheStatusPage(t *testing.T) {
	t.Parallel()
	account, cfg := withOverridesDir(t)
	cfg.CacheDir = t.TempDir()
	r := startReady(t, cfg)
	for _, value := range []string{"good", "bad"} {
		account.Upstream("prod").SetFlag("a", fmt.Appendf(nil, "%q", value))
		r.awaitFlagA(t, prodKey, value)
	}
	var links [][]string
	testkit.Await(t, "a link for each change", func() bool {
		links = regexp.MustCompile(`href="(\?undo=[^"]+)"`).FindAllStringSubmatch(r.Page("/flagz/prod"), -1)
		return len(links) == 2
	})
	account.Fail()
	assert.Contains(t, r.Get(r.AdminURL+"/flagz/prod"+links[1][1]), `["prod"]`)
	content, ok := strings.CutPrefix(r.Get(r.AdminURL+"/flagz/prod"+links[0][1]), "200 ")
	require.True(t, ok, content)
	assert.Contains(t, r.FlagA(prodKey), `["bad"]`, "asking changes nothing")

	relaytest.SaveIn(t, cfg.OverridesDir, "prod.json", content)
	r.awaitFlagA(t, prodKey, `["good"]`)
	relaytest.SaveIn(t, cfg.OverridesDir, "prod.yaml", "flagValues: {a: forced}")
	r.awaitFlagA(t, prodKey, "forced") // a kill switch wins over the undo file
	for path, want := range map[string]string{
		"/flagz/prod?undo=1h":                        "^404 .*reaches back only to .*restart",
		"/flagz/prod?undo=2000-01-01T00:00:00+02:00": "^404 .*reaches back only to",
		"/flagz/test?undo=1ns":                       "^404 .*are as they were",
		"/flagz/prod?undo=14:30":                     "^400 give undo a time",
		"/flagz/prod?undo=":                          "^400 give undo a time",
		"/flagz?undo=1h":                             "^400 name the environment",
	} {
		assert.Regexp(t, want, r.Get(r.AdminURL+path))
	}
	require.NoError(t, r.stop())

	r = startReady(t, cfg)
	assert.Regexp(t, "^404 .*a restart keeps no history", r.Get(r.AdminURL+"/flagz/prod"+links[0][1]))
	assert.Contains(t, r.Page("/flagz/prod"), "a restart keeps no history")
}
