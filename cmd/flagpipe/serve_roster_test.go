package main

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
)

func TestAnEnvironmentWhoseKeyIsMistypedFailsAlone(t *testing.T) {
	t.Parallel()
	key := relaytest.KeyOf("test")
	for _, typed := range []string{"\ufeff" + key, "“" + key + "”"} {
		r := startServe(t, variables(relaytest.NewAccount(t, "prod", "test"), "LD_ENV_test="+typed, "prod"), "--from-env")
		assert.Contains(t, r.FlagA(relaytest.KeyOf("prod")), `"prod"`)
		assert.Regexp(t, "^503 ", r.Ask(http.MethodGet, r.URL+"/all", key), "its clients do not give up")
		assert.Regexp(t, "^503 .*byte order mark", r.Get(r.AdminURL+"/readyz/test"))
		assert.Regexp(t, `"test":{"sdkKey":"","status":"disconnected".*"status":"degraded"`, r.Get(r.URL+"/status"))
		assert.Contains(t, r.Page("/flagz"), "It cannot start: the SDK key has a character")
		assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_relay_environment_failing{flagpipe_environment="test"} 1`)
		assert.Len(t, r.stderr.With("environment=test"), 1)
		assert.NotContains(t, r.stderr.String(), "secret")
	}
}

func TestANewKeyFileStartsItsEnvironment(t *testing.T) {
	t.Parallel()
	keys, overrides := t.TempDir(), t.TempDir()
	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("prod"))
	r := startServe(t, variables(relaytest.NewAccount(t, "prod", "test"), "LD_TTL_test=1m"), "--from-env", "--key-dir", keys, "--overrides-dir", overrides)

	relaytest.SaveIn(t, overrides, "test.yaml", "flagValues: {a: killed}")
	relaytest.SaveIn(t, keys, "test", "KEY="+relaytest.KeyOf("test"))
	relaytest.SaveIn(t, keys, "copy", relaytest.KeyOf("prod"))
	r.AwaitBody(r.AdminURL+"/readyz/test", "sets a variable")
	r.AwaitBody(r.AdminURL+"/readyz/copy", "belongs to another environment")

	require.NoError(t, os.Remove(filepath.Join(keys, "copy")))
	relaytest.SaveIn(t, keys, "test", relaytest.KeyOf("test"))
	r.AwaitBody(r.AdminURL+"/readyz/test", "200 ready")
	r.AwaitBody(r.AdminURL+"/readyz/copy", "404 ")
	assert.Contains(t, r.FlagA(relaytest.KeyOf("test")), "killed")
	forPHP := r.Open(http.MethodGet, r.URL+"/sdk/flags", relaytest.KeyOf("test"))
	require.NoError(t, forPHP.Body.Close())
	assert.NotEmpty(t, forPHP.Header.Get("Expires"))
	metrics := r.Get(r.AdminURL + "/metrics")
	assert.Contains(t, metrics, `flagpipe_state{flagpipe_environment="test",flagpipe_state="valid"} 1`)
	assert.NotContains(t, metrics, "flagpipe_relay_environment_failing")
}

func TestTheIndexTellsARefusedKeyFromAnOutage(t *testing.T) {
	t.Parallel()
	cache := filepath.Join(relaytest.SaveFile(t, "not a folder"), "cache")
	r := startServe(t, variables(relaytest.NewAccount(t, "prod"), "", "prod", "revoked"), "--from-env", "--cache-dir", cache)
	r.AwaitBody(r.AdminURL+"/flagz", "The SDK key is refused")
	r.AwaitBody(r.AdminURL+"/flagz", "The cache cannot be written")
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_cache_failing{flagpipe_environment="prod"} 1`)
}

func TestTheStatusPageListsEachSourceOnce(t *testing.T) {
	t.Parallel()
	account := relaytest.NewAccount(t, "prod")
	account.Fail()
	r := awaitPorts(start(t, variables(account, "", "prod"), append(anyPorts, "--from-env")...))
	r.AwaitBody(r.AdminURL+"/flagz/prod", "HTTP 503")
	page := r.Page("/flagz/prod")
	assert.Contains(t, page, `<td><bdi>stream</bdi></td><td>synchronizer</td><td class="warn toned">failing</td>`)
	assert.Contains(t, page, `<td><bdi>fdv1-stream</bdi></td><td>synchronizer, fdv1</td>`)
	assert.NotContains(t, page, `<td>fdv1</td>`)
}

func TestBrokenOverridesOfAnEnvironmentAddedLaterLeaveTheReplicaInService(t *testing.T) {
	t.Parallel()
	account, keys, overrides := relaytest.NewAccount(t, "prod", "test"), t.TempDir(), t.TempDir()
	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("prod"))
	r := startServe(t, variables(account, ""), "--from-env", "--key-dir", keys, "--overrides-dir", overrides)

	relaytest.SaveIn(t, overrides, "test.yaml", "flagValues: {a: [")
	relaytest.SaveIn(t, keys, "test", relaytest.KeyOf("test"))
	r.AwaitBody(r.AdminURL+"/readyz/test", "503 not ready: the overrides cannot be read")
	assert.Regexp(t, "^200 ready\nenvironment test has no flags", r.Get(r.AdminURL+"/readyz"))
}
