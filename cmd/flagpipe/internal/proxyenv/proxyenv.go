// Package proxyenv reads the environment variables of LaunchDarkly's Relay Proxy,
// with the meanings and defaults that they have in its versions 8 and 9.
//
// A variable is honoured, or refused because it turns on a feature that flagpipe
// lacks, or warned of because it only tunes one. The rest are ignored, as the
// Relay Proxy ignores them. No error or warning quotes a value, which may be a secret.
package proxyenv

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/redisstore"
)

// The Relay Proxy's defaults.
const (
	DefaultStreamURL = "https://stream.launchdarkly.com"

	defaultDisconnectedAfter = time.Minute
	defaultEventsURL         = "https://events.launchdarkly.com"
	defaultPort              = 8030
	defaultMetricsPort       = 8031
	defaultInitTimeout       = 10 * time.Second
	defaultMaxDrain          = 30 * time.Second
)

// Settings are what the variables ask for. A zero value means off, or not set.
type Settings struct {
	// Environments are sorted by name.
	Environments []Environment

	// StreamURL is the only place that the Relay Proxy gets flags from. It uses
	// PollURL for big segments alone, so a key must not go there unless the user asks.
	StreamURL, PollURL string
	// EventsURL is empty unless events are turned on.
	EventsURL     string
	MaxEventBytes int64
	ProxyURL      *url.URL
	CACertFiles   []string

	Port, MetricsPort int
	TLSCert, TLSKey   string
	TLSMinVersion     uint16
	HeartbeatInterval time.Duration
	MaxStreamTime     time.Duration
	// MaxDrain is how long clients may be served after SIGTERM.
	MaxDrain time.Duration

	LogLevel          slog.Level
	LogJSON           bool
	DisconnectedAfter time.Duration
	// ExitIfRefused ends the process if the server refuses an environment before it
	// has data. ExitIfNoDataAfter ends it if an environment has none after that long.
	ExitIfRefused     bool
	ExitIfNoDataAfter time.Duration

	Redis redisstore.Config
	// RedisPrefixes are by the environment's name.
	RedisPrefixes map[string]string

	// Unused has the variables that are set and have no effect.
	Unused []Unused
}

// An Environment is one LD_ENV_ variable, and those that end in the same name.
type Environment struct {
	Name, SDKKey string
	// TTL is how long an HTTP cache may keep an answer to the PHP SDK.
	TTL      time.Duration
	LogLevel slog.Level
}

// An Unused is a variable, and why it has no effect.
type Unused struct{ Variable, Reason string }

// Variables maps names to values. An empty value counts as not set.
type Variables map[string]string

// Parse takes a list as from [os.Environ].
func Parse(environ []string) Variables {
	variables := Variables{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}

// Read returns the settings, or an error that joins one error for each fault. The
// environments named in keyedElsewhere need no LD_ENV_ variable.
func Read(variables Variables, keyedElsewhere ...string) (Settings, error) {
	r := &reader{variables: variables}
	s := Settings{
		StreamURL:         r.baseURL("STREAM_URI"),
		PollURL:           r.baseURL("BASE_URI"),
		ProxyURL:          r.url("PROXY_URL", "http", "https", "socks5", "socks5h"),
		CACertFiles:       variables.List("PROXY_CA_CERTS"),
		Port:              r.port("PORT", defaultPort),
		HeartbeatInterval: r.durationOrSeconds("HEARTBEAT_INTERVAL"),
		MaxStreamTime:     r.duration("MAX_CLIENT_CONNECTION_TIME", 0),
		MaxDrain:          r.duration("GRACEFUL_SHUTDOWN_TIMEOUT", defaultMaxDrain),
		DisconnectedAfter: r.duration("DISCONNECTED_STATUS_TIME", defaultDisconnectedAfter),
		LogLevel:          r.logLevel("LOG_LEVEL", slog.LevelInfo),
		LogJSON:           strings.EqualFold(variables["LOG_FORMAT"], "json"), // any other value means text
		MaxEventBytes:     r.size("EVENTS_MAX_INBOUND_PAYLOAD_SIZE"),
	}
	s.Environments = r.environments(keyedElsewhere, s.LogLevel)
	if r.bool("USE_EVENTS") {
		s.EventsURL = cmp.Or(r.baseURL("EVENTS_HOST"), defaultEventsURL)
	}
	if r.bool("USE_PROMETHEUS") { // Kubernetes sets PROMETHEUS_PORT wherever a Service has that name
		s.MetricsPort = r.port("PROMETHEUS_PORT", defaultMetricsPort)
	}
	r.readTLS(&s)
	r.readExit(&s)
	r.readRedis(&s)
	r.refuseMissingFeatures(s.Environments)
	r.noteTuning(s)
	s.Unused = r.unused
	return s, errors.Join(r.faults...)
}

// ReadEnvironment returns the settings of one environment, whose key is elsewhere.
func ReadEnvironment(variables Variables, name string, level slog.Level) (Environment, error) {
	r := &reader{variables: variables}
	e := r.environment(name, level)
	return e, errors.Join(r.faults...)
}

func (r *reader) environment(name string, level slog.Level) Environment {
	return Environment{
		Name: name, SDKKey: strings.TrimSpace(r.variables["LD_ENV_"+name]),
		TTL: r.duration("LD_TTL_"+name, 0), LogLevel: r.logLevel("LD_LOG_LEVEL_"+name, level),
	}
}

func (r *reader) environments(keyedElsewhere []string, level slog.Level) (list []Environment) {
	names := slices.Concat(r.suffixes("LD_ENV_"), keyedElsewhere)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		e := r.environment(name, level)
		switch {
		case name == "" || !utf8.ValidString(name):
			r.fail("LD_ENV_"+name, "end the variable's name with the environment's, as in LD_ENV_production")
		case e.SDKKey == "" && !slices.Contains(keyedElsewhere, name):
			r.fail("LD_ENV_"+name, "it is empty: set it to a server-side SDK key")
		case e.SDKKey != "" && slices.Contains(keyedElsewhere, name):
			r.unused = append(r.unused, Unused{"LD_ENV_" + name,
				"the environment has a key file. Before you go back to the Relay Proxy, set it to that file's first key"})
		}
		list = append(list, e)
	}
	return list
}

// suffixes returns the rest of each name that starts with prefix, sorted.
func (r *reader) suffixes(prefix string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(r.variables)) {
		if suffix, ok := strings.CutPrefix(name, prefix); ok {
			list = append(list, suffix)
		}
	}
	return list
}

func (r *reader) readTLS(s *Settings) {
	s.TLSMinVersion = oneOf(r, "TLS_MIN_VERSION", 0, map[string]uint16{
		"1.0": tls.VersionTLS10, "1.1": tls.VersionTLS11, "1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13,
	})
	if !r.bool("TLS_ENABLED") {
		return
	}
	s.TLSCert, s.TLSKey = r.variables["TLS_CERT"], r.variables["TLS_KEY"]
	if s.TLSCert == "" || s.TLSKey == "" {
		r.fail("TLS_ENABLED", "set TLS_CERT and TLS_KEY too")
	}
}

func (r *reader) readExit(s *Settings) {
	s.ExitIfRefused = r.bool("EXIT_ON_ERROR")
	timeout, patient := r.duration("INIT_TIMEOUT", defaultInitTimeout), r.bool("IGNORE_CONNECTION_ERRORS")
	if s.ExitIfRefused && !patient {
		s.ExitIfNoDataAfter = timeout
	}
}
