package main

import (
	"crypto/tls"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

func awaitInRedis(t *testing.T, redis *miniredis.Miniredis, prefix, value string) {
	testkit.Await(t, value+" under "+prefix, func() bool { return strings.Contains(redis.HGet(prefix+":features", "a"), value) })
}

func TestServeWritesEachEnvironmentUnderItsPrefix(t *testing.T) {
	t.Parallel()
	account, redis := relaytest.NewAccount(t, "prod", "test"), miniredis.RunT(t)
	redis.RequireUserAuth("relay", "secret-password")
	r := startServe(t, variables(account, "USE_REDIS=1 REDIS_PORT=tcp://"+redis.Addr()+
		" REDIS_USERNAME=relay REDIS_PASSWORD=secret-password LD_PREFIX_prod=p LD_PREFIX_test=t", "prod", "test"), "--from-env")
	awaitInRedis(t, redis, "p", `"prod"`)
	awaitInRedis(t, redis, "t", `"test"`)
	assert.Regexp(t, `"dataStoreStatus":{"state":"VALID".*"database":"redis","dbServer":"redis://127[.:\d]+","dbPrefix":"p"}`, r.Get(r.URL+"/status/prod"))

	account.Upstream("prod").Apply(pipeline.Put(pipeline.KindSegment, "all", 1, []byte(`{"key":"all","version":1,"unbounded":true}`)))
	r.AwaitBody(r.AdminURL+"/metrics", `flagpipe_relay_big_segments{flagpipe_environment="prod"} 1`)
	assert.Contains(t, r.Page("/flagz/prod"), "Big segments are not synced")
	assert.Contains(t, r.Get(r.URL+"/status/prod"), `"bigSegmentStatus":{"available":false`)

	redis.SetError("LOADING")
	account.Upstream("test").SetFlag("a", []byte("2"))
	r.AwaitBody(r.URL+"/status/test", `"dataStoreStatus":{"state":"INTERRUPTED"`)
	assert.NotContains(t, r.stderr.String(), "secret")
}

func TestServeReachesRedisOverTLS(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(http.NotFoundHandler())
	certified.Close()
	ca := relaytest.SaveFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})))
	redis, account := miniredis.NewMiniRedis(), relaytest.NewAccount(t, "prod")
	require.NoError(t, redis.StartTLS(&tls.Config{Certificates: certified.TLS.Certificates}))
	t.Cleanup(redis.Close)
	redis.RequireAuth("secret")

	startServe(t, variables(account, "USE_REDIS=true REDIS_TLS=true REDIS_URL=REDIS://secret@"+redis.Addr()+" REDIS_CA_FILE="+ca, "prod"), "--from-env")
	awaitInRedis(t, redis, "launchdarkly", `"prod"`)
	startServe(t, variables(account, "", "prod"), "--from-env", "--redis-url", "rediss://"+redis.Addr(),
		"--redis-ca-file", ca, "--redis-password-file", relaytest.SaveFile(t, "secret\r\n"), "--redis-prefix", "flags")
	awaitInRedis(t, redis, "flags", `"prod"`)
}

func TestRedisSettingsThatStopTheStart(t *testing.T) {
	t.Parallel()
	account, redis := relaytest.NewAccount(t, "prod"), miniredis.RunT(t)
	require.NoError(t, redis.Set("big:big_segments_synchronized_on", "1"))
	for settings, want := range map[string]string{
		"LD_ENV_test=k": "environment prod: .*set LD_PREFIX_prod",
		"LD_ENV_test=k LD_PREFIX_prod=p LD_PREFIX_test=p":    "environment prod: its prefix in Redis is also that of test",
		"LD_PREFIX_prod=big":                                 `syncing big segments .* "big".*delete the key`,
		"REDIS_HOST=127.0.0.1":                               "REDIS_URL: set either it, or",
		"REDIS_URL=redis://:secret%@127.0.0.1":               "REDIS_URL: write it as redis://host",
		"REDIS_CA_FILE=ca.pem":                               "a CA file or a certificate needs TLS",
		"REDIS_CLUSTER=true":                                 "REDIS_CLUSTER: ",
		"REDIS_TLS=true REDIS_CA_FILE=" + t.TempDir() + "/x": "its CA file: ",
	} {
		c := start(t, variables(account, "USE_REDIS=true REDIS_URL=redis://"+redis.Addr()+" "+settings, "prod"), append(anyPorts, "--from-env")...)
		assert.Equal(t, 2, c.wait(), settings)
		assert.Regexp(t, want, c.stderr.String())
		assert.NotContains(t, c.stderr.String(), "secret")
	}
}

func TestEnvironmentsAddedLaterCannotShareAPrefix(t *testing.T) {
	t.Parallel()
	account, redis, keys := relaytest.NewAccount(t, "prod", "test", "demo"), miniredis.RunT(t), t.TempDir()
	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("prod"))
	r := startServe(t, variables(account, "USE_REDIS=true REDIS_URL=redis://"+redis.Addr()+" LD_PREFIX_prod=p LD_PREFIX_test=t LD_PREFIX_demo=t"),
		"--from-env", "--key-dir", keys)

	relaytest.SaveIn(t, keys, "test", relaytest.KeyOf("test"))
	awaitInRedis(t, redis, "t", `"test"`)
	relaytest.SaveIn(t, keys, "demo", relaytest.KeyOf("demo"))
	r.AwaitBody(r.AdminURL+"/readyz/demo", "its prefix in Redis is also that of test")
}

func TestAnEnvironmentAddedLaterIsRefusedForBigSegmentsToo(t *testing.T) {
	t.Parallel()
	account, redis, keys := relaytest.NewAccount(t, "prod", "test"), miniredis.RunT(t), t.TempDir()
	require.NoError(t, redis.Set("t:big_segments_synchronized_on", "1"))
	relaytest.SaveIn(t, keys, "prod", relaytest.KeyOf("prod"))
	r := startServe(t, variables(account, "USE_REDIS=true REDIS_URL=redis://"+redis.Addr()+" LD_PREFIX_prod=p LD_PREFIX_test=t"), "--from-env", "--key-dir", keys)

	relaytest.SaveIn(t, keys, "test", relaytest.KeyOf("test"))
	r.AwaitBody(r.AdminURL+"/readyz/test", "syncing big segments")
	redis.Del("t:big_segments_synchronized_on")
	awaitInRedis(t, redis, "t", `"test"`)
}

func TestACAFileIsRefusedForARedisWithoutTLS(t *testing.T) {
	t.Parallel()
	redis := miniredis.RunT(t)
	c := start(t, variables(relaytest.NewAccount(t, "prod"), "", "prod"),
		append(anyPorts, "--from-env", "--redis-url", "redis://:secret@"+redis.Addr(), "--redis-ca-file", relaytest.SaveFile(t, "not PEM"))...)
	assert.Equal(t, 2, c.wait())
	assert.Contains(t, c.stderr.String(), "a CA file or a certificate needs TLS")

	c = start(t, variables(relaytest.NewAccount(t, "prod"), "USE_REDIS=true REDIS_TLS=true REDIS_PASSWORD=secret", "prod"), append(anyPorts, "--from-env", "--redis-url", "redis://"+redis.Addr())...)
	assert.Equal(t, 2, c.wait())
	assert.Contains(t, c.stderr.String(), "the variables ask for TLS")
	assert.Zero(t, redis.TotalConnectionCount(), "the password must not be sent in the clear")
}

func TestAPrefixWithoutRedisIsWarnedOf(t *testing.T) {
	t.Parallel()
	r := startServe(t, variables(relaytest.NewAccount(t, "prod"), "LD_PREFIX_prod=p", "prod"), "--from-env")
	require.Len(t, r.stderr.Warnings(), 1)
	assert.Regexp(t, "variable=LD_PREFIX_prod .*frozen", r.stderr.Warnings()[0])
}
