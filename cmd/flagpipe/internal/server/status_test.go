package server

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
)

// everyEnvironmentHasStarted is a readiness probe of the kind that LaunchDarkly's Helm chart 4.0 has.
const everyEnvironmentHasStarted = "/status?expect=environments[count]!=0&expect=environments[*].connectionStatus.state!=INITIALIZING"

func TestTheChartsProbePassesInAnOutageOnlyWithFlags(t *testing.T) {
	t.Parallel()
	account := relaytest.NewAccount(t, "prod", "test")
	cfg := named(account, "prod", "test")
	cfg.CacheDir = t.TempDir()
	healthy := startReady(t, cfg)
	healthy.AwaitBody(healthy.URL+everyEnvironmentHasStarted, `200 {"satisfied":true`)
	require.NoError(t, healthy.stop())

	account.Fail()
	cached := start(t, cfg)
	cached.AwaitBody(cached.URL+everyEnvironmentHasStarted, `200 {"satisfied":true`)
	assert.Regexp(t, `^412 .*"actual":"degraded"`, cached.Get(cached.URL+"/status?expect=status=healthy"))

	empty := start(t, named(account, "prod", "test"))
	empty.AwaitBody(empty.URL+"/status/prod?expect=connectionStatus.lastError.statusCode=503", `200 {"satisfied":true`)
	assert.Regexp(t, `^412 .*"at":"environments.prod"`, empty.Get(empty.URL+everyEnvironmentHasStarted))
	assert.Regexp(t, "^200 ", empty.Get(empty.URL+"/status"), "the liveness probe")
}

func TestOneEnvironmentsStatusNeedsNoKey(t *testing.T) {
	r := startReady(t, named(relaytest.NewAccount(t, "my prod"), "my prod"))
	for path, want := range map[string]string{
		"/status/my%20prod":                              `^200 {"sdkKey":"[^"]+","status":"connected"`,
		"/status/my%20prod?expect=status=connected":      `^200 {"satisfied":true`,
		"/status/my%20prod?expect=overridden=true":       `^412 {"satisfied":false`,
		"/status/my%20prod?expect=environments[count]=1": `^422 `,
		"/status/my%20prod?expect=":                      `^400 `,
		"/status/other?expect=status!=connected":         `^404 {"error"`,
		"/status/project/prod":                           `^404 `,
	} {
		assert.Regexp(t, want, r.Ask(http.MethodGet, r.URL+path, ""), path)
	}
	unnamed := startReady(t, single(relaytest.NewUpstream(t)))
	assert.Regexp(t, "^200 ", unnamed.Ask(http.MethodGet, unnamed.URL+"/status/default?expect=status=connected", ""))
}
