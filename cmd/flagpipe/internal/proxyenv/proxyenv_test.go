package proxyenv_test

import (
	"crypto/tls"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
)

// read adds an environment named a to the variables, which spaces separate.
func read(variables string, keyedElsewhere ...string) (proxyenv.Settings, error) {
	return proxyenv.Read(proxyenv.Parse(strings.Fields("LD_ENV_a=key-a "+variables)), keyedElsewhere...)
}

var defaults = proxyenv.Settings{
	Environments: []proxyenv.Environment{{Name: "a", SDKKey: "key-a"}}, Port: 8030, DisconnectedAfter: time.Minute, MaxDrain: 30 * time.Second,
}

func TestWhatTheRelayProxyIgnoresChangesNothing(t *testing.T) {
	for _, variables := range []string{
		"",
		"PORT= STREAM_URI= USE_EVENTS= AUTO_CONFIG_KEY= LD_MOBILE_KEY_a= LD_TTL_a=",
		"REDIS_PORT=tcp://10.0.0.1:6379 REDIS_HOST=redis REDIS_URL=redis://redis CONSUL_HOST=consul DYNAMODB_TABLE=t CACHE_TTL=5s",
		"USE_REDIS=false USE_CONSUL=0 USE_DYNAMODB=No USE_DATADOG=false DATADOG_TAG_team=a PROXY_AUTH_NTLM=false EXIT_ALWAYS=false",
		"EVENTS_HOST=https://events.example.com",
		"USE_OTLP=false OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_LOGS_EXPORTER=none AUTO_CONFIG_CACHE_KEY=k",
		"LOG_FORMAT=logfmt HTTP_ENABLE_COMPRESSION=true",
		"TLS_CERT=cert.pem TLS_KEY=key.pem",
		"PROMETHEUS_PORT=tcp://10.0.0.1:9090 PROMETHEUS_PREFIX=p",
		"LD_MOBILE_KEY_b=mob LD_CLIENT_SIDE_ID_b=id LD_TTL_b=soon",
		"LD_TABLE_NAME_a=t LD_PROJ_KEY_a=p LD_SECURE_MODE_a=true LD_ALLOWED_ORIGIN_a=o CLIENT_SIDE_BASE_URI=https://c",
		"FLAGPIPE_PORT=tcp://10.0.0.1:8030 FLAGPIPE_SERVICE_HOST=10.0.0.1",
	} {
		settings, err := read(variables)
		require.NoError(t, err, variables)
		assert.Equal(t, defaults, settings, variables)
	}
}

func TestHonouredVariables(t *testing.T) {
	type s = proxyenv.Settings
	for variables, change := range map[string]func(*s){
		"STREAM_URI=http://s/x BASE_URI=http://b":      func(s *s) { s.StreamURL, s.PollURL = "http://s/x", "http://b" },
		"USE_EVENTS=1 STREAM_URI=http://s":             func(s *s) { s.StreamURL, s.EventsURL = "http://s", "https://events.launchdarkly.com" },
		"USE_EVENTS=Yes EVENTS_HOST=http://e":          func(s *s) { s.EventsURL = "http://e" },
		"EVENTS_MAX_INBOUND_PAYLOAD_SIZE=1.5MiB2KB3B":  func(s *s) { s.MaxEventBytes = 3<<19 + 2<<10 + 3 },
		"PORT=80 USE_PROMETHEUS=TRUE":                  func(s *s) { s.Port, s.MetricsPort = 80, 8031 },
		"USE_PROMETHEUS=true PROMETHEUS_PORT=9":        func(s *s) { s.MetricsPort = 9 },
		"TLS_ENABLED=true TLS_CERT=c TLS_KEY=k":        func(s *s) { s.TLSCert, s.TLSKey = "c", "k" },
		"TLS_MIN_VERSION=1.3":                          func(s *s) { s.TLSMinVersion = tls.VersionTLS13 },
		"HEARTBEAT_INTERVAL=20":                        func(s *s) { s.HeartbeatInterval = 20 * time.Second },
		"HEARTBEAT_INTERVAL=1m":                        func(s *s) { s.HeartbeatInterval = time.Minute },
		"MAX_CLIENT_CONNECTION_TIME=1h":                func(s *s) { s.MaxStreamTime = time.Hour },
		"DISCONNECTED_STATUS_TIME=0s":                  func(s *s) { s.DisconnectedAfter = 0 },
		"GRACEFUL_SHUTDOWN_TIMEOUT=2s LOG_FORMAT=JSON": func(s *s) { s.MaxDrain, s.LogJSON = 2*time.Second, true },
		"EXIT_ON_ERROR=1":                              func(s *s) { s.ExitIfRefused, s.ExitIfNoDataAfter = true, 10*time.Second },
		"EXIT_ON_ERROR=1 INIT_TIMEOUT=1m":              func(s *s) { s.ExitIfRefused, s.ExitIfNoDataAfter = true, time.Minute },
		"EXIT_ON_ERROR=1 IGNORE_CONNECTION_ERRORS=1":   func(s *s) { s.ExitIfRefused = true },
		"PROXY_CA_CERTS=a.pem,,b.pem":                  func(s *s) { s.CACertFiles = []string{"a.pem", "b.pem"} },
		"PROXY_URL=http://u:p@proxy:3128": func(s *s) {
			s.ProxyURL = &url.URL{Scheme: "http", User: url.UserPassword("u", "p"), Host: "proxy:3128"}
		},
		"LOG_LEVEL=Warn LD_ENV_B_2=key=b LD_TTL_B_2=5m LD_LOG_LEVEL_B_2=debug": func(s *s) {
			s.LogLevel, s.Environments = slog.LevelWarn, []proxyenv.Environment{
				{Name: "B_2", SDKKey: "key=b", TTL: 5 * time.Minute, LogLevel: slog.LevelDebug},
				{Name: "a", SDKKey: "key-a", LogLevel: slog.LevelWarn},
			}
		},
	} {
		want := defaults
		change(&want)
		got, err := read(variables)
		require.NoError(t, err, variables)
		assert.Equal(t, want, got, variables)
	}
}

func TestAnEnvironmentWithAKeyFileTakesItsOtherVariables(t *testing.T) {
	settings, err := read("LD_TTL_b=1m", "b", "a")
	require.NoError(t, err)
	assert.Equal(t, []proxyenv.Environment{{Name: "a", SDKKey: "key-a"}, {Name: "b", TTL: time.Minute}}, settings.Environments)
}

func TestAKeyThatAKeyFileReplacesIsAWarningAboutGoingBack(t *testing.T) {
	settings, err := read("", "a", "b")
	require.NoError(t, err)
	require.Len(t, settings.Unused, 1)
	assert.Equal(t, "LD_ENV_a", settings.Unused[0].Variable)
	assert.Contains(t, settings.Unused[0].Reason, "go back")
}

func TestEachRefusalNamesItsVariableAndSaysWhatToDo(t *testing.T) {
	var all []string
	for variable, advice := range map[string]string{
		"USE_CONSUL=1": "keep a Relay Proxy", "USE_DYNAMODB=yes": "DynamoDB",
		"USE_DATADOG=true": "USE_PROMETHEUS", "USE_STACKDRIVER=true": "USE_PROMETHEUS", "USE_OTLP=true": "USE_PROMETHEUS",
		"PROXY_AUTH_NTLM=true": "a local proxy", "EXIT_ALWAYS=true": "flagpipe dump",
		"AUTO_CONFIG_KEY=secret": "LD_ENV_", "FILE_DATA_SOURCE=secret": "--file", "LD_FILTER_KEYS_shop=secret": "all the flags",
		"LD_MOBILE_KEY_a=secret": "may be this relay, unless", "LD_CLIENT_SIDE_ID_a=secret": "may be this relay, unless",
		"LD_TTL_MINUTES_a=5": "Set LD_TTL_a", "EVENTS_SAMPLING_INTERVAL=5": "Remove it",

		"LD_ENV_b=": "it is empty", "LD_ENV_=secret": "as in LD_ENV_production",
		"TLS_ENABLED=true": "TLS_CERT and TLS_KEY", "TLS_MIN_VERSION=1.4": "1.0, 1.1, 1.2, 1.3",
		"USE_EVENTS=on": "false, no, true, yes", "LOG_LEVEL=trace": "debug, error, info, none, warn", "PORT=0": "from 1 to 65535",
		"STREAM_URI=secret:8030": "https://host", "PROXY_URL=user:secret@proxy": "https://host", "LD_TTL_a=5": "as in 30s",
		"EVENTS_MAX_INBOUND_PAYLOAD_SIZE=5MiBs": "as in 5MiB",
	} {
		name, _, _ := strings.Cut(variable, "=")
		_, err := read(variable)
		require.Error(t, err, variable)
		assert.Regexp(t, "^"+name+": .*"+advice+".*$", err.Error())
		assert.NotContains(t, err.Error(), "secret")
		all = append(all, variable)
	}
	_, err := read(strings.Join(all, " "))
	assert.Len(t, strings.Split(err.Error(), "\n"), len(all), "one start shows every fault")
}

func TestASettingThatOnlyTunesIsOneWarning(t *testing.T) {
	for _, variable := range []string{
		"EVENTS_FLUSH_INTERVAL=1s", "EVENTS_CAPACITY=5", "EVENTS_INLINE_USERS=true", "BIG_SEGMENTS_STALE_THRESHOLD=1m",
		"BIG_SEGMENTS_STALE_AS_DEGRADED=true", "EXPIRED_CREDENTIAL_CLEANUP_INTERVAL=1m", "PROXY_AUTH_USER=u", "PROXY_AUTH_PASSWORD=p",
		"PROXY_AUTH_DOMAIN=d", "PROMETHEUS_PREFIX=p", "INIT_TIMEOUT=1m", "IGNORE_CONNECTION_ERRORS=true", "HEARTBEAT_INTERVAL=0",
		"EVENTS_MAX_INBOUND_PAYLOAD_SIZE=50MiB", "EVENTS_METRICS_CAPACITY=5", "PING_STREAM_JITTER_TIME=1s", "MAX_CLIENT_REQUEST_BODY_SIZE=1MiB",
		"INIT_MAX_CONCURRENT=5", "INIT_MAX_QUEUED=5", "INIT_SEND_TIMEOUT=1s", "HTTP_ENABLE_COMPRESSION=false", "HTTP_IDLE_CONN_TIMEOUT=1s",
		"HTTP_MAX_IDLE_CONNS=5", "HTTP_MAX_IDLE_CONNS_PER_HOST=5", "HTTP_DISABLE_KEEPALIVE=true",
	} {
		settings, err := read("USE_PROMETHEUS=true " + variable)
		require.NoError(t, err, variable)
		require.Len(t, settings.Unused, 1, variable)
		assert.True(t, strings.HasPrefix(variable, settings.Unused[0].Variable+"="), variable)
	}
}
