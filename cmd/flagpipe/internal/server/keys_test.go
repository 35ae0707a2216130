package server

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

func TestATypoInPlaceOfAKeyCutsNoClientOff(t *testing.T) {
	t.Parallel()
	account, keys, typo := relaytest.NewAccount(t, "prod"), t.TempDir(), relaytest.KeyOf("prdo")
	relaytest.SaveIn(t, keys, "prod", prodKey+"\n")
	overrides := t.TempDir()
	r := startReady(t, withKeyFiles(t, Config{Sources: feed.Sources{BaseURL: account.URL}, OverridesDir: overrides}, keys))

	relaytest.SaveIn(t, keys, "prod", typo+"\n")
	testkit.Await(t, "the file to lose the key", func() bool { return len(r.logs.With("keys changed")) == 2 })
	account.Upstream("prod").SetFlag("a", []byte(`"changed"`))
	r.awaitFlagA(t, prodKey, "changed")

	account.Fail()
	account.Upstream("prod").Drop()
	r.AwaitBody(r.AdminURL+"/flagz/prod", `"state": "interrupted"`)
	relaytest.SaveIn(t, overrides, "prod.yaml", "flagValues: {a: killed}")
	r.awaitFlagA(t, prodKey, "killed")

	account.Upstream("prod").Override(flagtest.Override{Status: http.StatusUnauthorized})
	r.awaitFlagA(t, prodKey, "503 ") // the server has revoked it
}

func TestAStartInAnOutageGivesNo401UntilTheKeyHasWorked(t *testing.T) {
	t.Parallel()
	cfg := named(relaytest.NewAccount(t, "prod"), "prod")
	cfg.Environments = []Environment{{SDKKey: relaytest.KeyOf("slow")}}
	r := start(t, cfg)
	assert.Regexp(t, "^503 ", r.Ask(http.MethodGet, r.URL+"/all", prodKey))
	assert.Contains(t, r.Get(r.AdminURL+"/metrics"), `flagpipe_relay_refusals_total{reason="wrong_key"} 1`)
	assert.Regexp(t, "^401 ", r.FlagA(""))
}
