package server

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
)

func TestStreamLifetimesAreSpreadBelowTheLimit(t *testing.T) {
	minutes := map[time.Duration]bool{}
	for range 1000 {
		lifetime := streamLifetime(time.Hour)
		require.True(t, lifetime >= 45*time.Minute && lifetime <= time.Hour, lifetime)
		minutes[lifetime.Truncate(time.Minute)] = true
	}
	assert.GreaterOrEqual(t, len(minutes), 15)
}

func TestAHealthCheckOfAnUnknownPathIsNoWrongKey(t *testing.T) {
	for _, cfg := range []Config{single(relaytest.NewUpstream(t)), named(relaytest.NewAccount(t, "prod"), "prod")} {
		r := startReady(t, cfg)
		for _, path := range []string{"/", "/healthz", "/readyz"} {
			assert.Regexp(t, "^404 ", r.Ask(http.MethodGet, r.URL+path, ""), path)
		}
		assert.Empty(t, r.logs.Warnings())
		assert.Regexp(t, "^401 ", r.FlagA(""))
		assert.Len(t, r.logs.Warnings(), 1)
		assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_relay_refusals_total{reason="wrong_key"} 1`+"\n")
	}
}

func TestAChainedRelayProxyIsToldWhatItCannotGetHere(t *testing.T) {
	r := startReady(t, named(relaytest.NewAccount(t, "prod"), "prod"))
	for _, test := range []struct{ path, key, route, feature string }{
		{"/big-segments", relaytest.KeyOf("prod"), "/big-segments", "big segments"},
		{"/sdk/big-segments/revisions?after=1", relaytest.KeyOf("prod"), "/sdk/big-segments", "big segments"},
		{"/relay_auto_config?rpacProtocolVersion=2", "rel-key", "/relay_auto_config", "AUTO_CONFIG_KEY"},
	} {
		advice := test.feature + " needs LaunchDarkly as its STREAM_URI"
		assert.Regexp(t, "^404 .*"+advice, r.Ask(http.MethodGet, r.URL+test.path, test.key))
		assert.Regexp(t, advice+".* route="+test.route+"\n", r.logs.String())
		assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_relay_unsupported_requests_total{route="`+test.route+`"} 1`)
	}
}
