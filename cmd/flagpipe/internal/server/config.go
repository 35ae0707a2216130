package server

import (
	"cmp"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/redisstore"
)

// A Config describes a [Server]. It needs an environment, Listen and Logger.
// For the rest, a zero value means off, or the default of package relay.
type Config struct {
	// Environments are listed in this order. Only one that is alone may lack a name.
	Environments []Environment
	// KeyDir is watched for the key files of more environments, whose other settings NewEnvironment gives.
	KeyDir         string
	NewEnvironment func(name string) (Environment, error)
	// Sources are what the environments share. Their SDKKey is not used.
	Sources feed.Sources
	// CacheDir and OverridesDir hold NAME.cache and NAME.yaml, .yml or .json, unless Sources names the file.
	CacheDir, OverridesDir string
	// Peers are the URLs of the replicas to ask for newer flags in an outage.
	Peers []string
	// Redis is used if it has a URL. RedisPrefixes are by name, where "" stands for an environment that is alone.
	Redis         redisstore.Config
	RedisPrefixes map[string]string
	// ProxyURL and CACertFiles are for connections to the upstream.
	ProxyURL    *url.URL
	CACertFiles []string

	// Listen is the address for SDKs, and ListenSetting names its origin in an error.
	Listen, ListenSetting string
	// Admin is the address for /readyz, /flagz and /metrics, and Metrics one for /metrics alone.
	Admin, Metrics string
	// TLSCert and TLSKey are the PEM files for the SDKs' port.
	TLSCert, TLSKey string
	TLSMinVersion   uint16

	// MaxStreams is for each environment.
	MaxStreams        int
	MaxStreamTime     time.Duration
	HeartbeatInterval time.Duration
	// Drain is the time over which the streams are ended, when the server stops.
	Drain time.Duration

	// EventsURL is where events go. With none they are discarded, or refused if RefuseEvents is set.
	EventsURL     string
	RefuseEvents  bool
	MaxEventBytes int64
	// FilterEventHeaders passes on no cookie, and no token that a gateway added.
	FilterEventHeaders bool

	// ExitIfRefused ends the server if the upstream refuses a named environment before it
	// has data. ExitIfNoDataAfter ends it if any environment has none after that long.
	ExitIfRefused     bool
	ExitIfNoDataAfter time.Duration
	// DisconnectedAfter is how long /status hides an interruption.
	DisconnectedAfter time.Duration
	// Version is shown in /status.
	Version string
	Logger  *slog.Logger
}

// An Environment is what one set of flags does not share with the others.
type Environment struct {
	Name string
	// SDKKey is used if there is no KeyFile, here or in [Config.Sources].
	SDKKey, KeyFile string
	// TTL is how long an HTTP cache may keep an answer to the PHP SDK.
	TTL time.Duration
	// Logger takes the place of [Config.Logger], if it is set.
	Logger *slog.Logger
}

// sourcesOf returns the shared sources with one environment's key and files filled in.
func (c *Config) sourcesOf(e Environment) feed.Sources {
	inFolder := func(dir, extension string) string {
		if dir == "" {
			return ""
		}
		return filepath.Join(dir, fileStem(e.Name)+extension)
	}
	sources := c.Sources
	sources.SDKKey, sources.KeyFile = e.SDKKey, cmp.Or(sources.KeyFile, e.KeyFile)
	sources.OverridesStem = strings.TrimSuffix(inFolder(c.OverridesDir, ".yaml"), ".yaml") // a bare stem could be ".."
	sources.Options.CachePath = cmp.Or(sources.Options.CachePath, inFolder(c.CacheDir, ".cache"))
	return sources
}

// fileStem is the name of an environment's files, without their extension.
func fileStem(name string) string { return url.PathEscape(cmp.Or(name, defaultName)) }
