package flagpipe

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
	"github.com/flagpipe/flagpipe/transport/sse"
)

const (
	defaultStreamHost = "stream.launchdarkly.com"
	defaultPollHost   = "sdk.launchdarkly.com"
	minHostedInterval = 30 * time.Second
)

// Mode chooses the preset's initializers and synchronizers.
type Mode string

// The modes. The empty Mode is ModeDefault.
const (
	// ModeDefault starts with a poll, then streams, and fails over to polling.
	ModeDefault Mode = "default"
	// ModeStreaming only streams.
	ModeStreaming Mode = "streaming"
	// ModePolling only polls.
	ModePolling Mode = "polling"
	// ModeFDv1 is for a Relay Proxy without FDv2. It streams FDv1, and fails over
	// to FDv1 polling.
	ModeFDv1 Mode = "fdv1"
)

// FDv1Mode chooses what the preset runs during a fallback.
type FDv1Mode string

// The FDv1 modes. The empty FDv1Mode is FDv1Poll.
const (
	FDv1Poll   FDv1Mode = "poll"
	FDv1Stream FDv1Mode = "stream"
	// FDv1None runs nothing, and serves the data held until the TTL is up.
	FDv1None FDv1Mode = "none"
)

// Options configure the [LaunchDarkly] preset. Only SDKKey is required.
// Printed or logged, Options show no secret.
type Options struct {
	// SDKKey is a server-side SDK key. Space around it is trimmed.
	SDKKey string
	// StreamURL and PollURL are base URLs, which may have a path and a query.
	// Each defaults to LaunchDarkly's own host, so for a Relay Proxy set both.
	StreamURL, PollURL string
	// CachePath is a file that keeps the last known flags; see [Cache].
	CachePath string
	// Mode chooses the initializers and the synchronizers.
	Mode Mode
	// FDv1 chooses what runs during a fallback. ModeFDv1 has no use for it.
	FDv1 FDv1Mode
	// PollInterval defaults to 30s, the least allowed against LaunchDarkly's host.
	PollInterval time.Duration
	// IdleTimeout is how long a stream may be silent. Default 5m.
	IdleTimeout time.Duration
	// Client and Header are used for every request; see [transport.Endpoint].
	Client *http.Client
	Header http.Header
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Format implements [fmt.Formatter], leaving out the secrets.
func (o Options) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{SDKKey:%s StreamURL:%s PollURL:%s CachePath:%s Mode:%s FDv1:%s PollInterval:%v IdleTimeout:%v Header:%s}",
		redact.Key(o.SDKKey), redact.URL(o.StreamURL), redact.URL(o.PollURL), o.CachePath,
		o.Mode, o.FDv1, o.PollInterval, o.IdleTimeout, redact.Header(o.Header))
}

// LogValue implements [slog.LogValuer], leaving out the secrets.
func (o Options) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(o)) }

// LaunchDarkly returns the Config for LaunchDarkly's service, or a Relay Proxy.
// It may be adjusted before it goes to [New]. Its sources are named "stream",
// "poll", "fdv1-stream" and "fdv1-poll".
func LaunchDarkly(o Options) (Config, error) {
	o.StreamURL = cmp.Or(o.StreamURL, "https://"+defaultStreamHost)
	o.PollURL = cmp.Or(o.PollURL, "https://"+defaultPollHost)
	cfg, err := o.config()
	if err != nil {
		return Config{}, fmt.Errorf("flagpipe: %w", err)
	}
	return cfg, nil
}

func (o Options) config() (Config, error) {
	var errs []error
	list := func(s pipeline.Source, err error) []pipeline.Source {
		errs = append(errs, err)
		return []pipeline.Source{s}
	}
	streaming := sse.Config{Endpoint: o.endpoint(o.StreamURL), IdleTimeout: o.IdleTimeout}
	polling := poll.Config{Endpoint: o.endpoint(o.PollURL), Interval: o.PollInterval}
	cfg := Config{Logger: o.Logger, Cache: Cache{Path: o.CachePath, Scope: o.scope()}}

	switch o.FDv1 {
	case "", FDv1Poll:
		cfg.FDv1 = list(poll.NewFDv1(polling))
	case FDv1Stream:
		cfg.FDv1 = list(sse.NewFDv1(streaming))
	case FDv1None:
	default:
		return cfg, fmt.Errorf("unknown FDv1 mode %q: use poll, stream or none", o.FDv1)
	}
	switch o.Mode {
	case "", ModeDefault:
		cfg.Initializers = list(poll.New(polling))
		cfg.Synchronizers = append(list(sse.New(streaming)), list(poll.New(polling))...)
	case ModeStreaming:
		cfg.Synchronizers = list(sse.New(streaming))
	case ModePolling:
		cfg.Synchronizers = list(poll.New(polling))
	case ModeFDv1:
		if o.FDv1 == FDv1None {
			return cfg, errors.New("mode fdv1 needs FDv1, and the FDv1 mode is none")
		}
		cfg.FDv1 = append(list(sse.NewFDv1(streaming)), list(poll.NewFDv1(polling))...)
	default:
		return cfg, fmt.Errorf("unknown mode %q: use default, streaming, polling or fdv1", o.Mode)
	}

	hosted := strings.EqualFold(parseURL(o.PollURL).Hostname(), defaultPollHost)
	if hosted && o.PollInterval > 0 && o.PollInterval < minHostedInterval {
		return cfg, fmt.Errorf("the poll interval is %v: LaunchDarkly's host may be polled every %v at most", o.PollInterval, minHostedInterval)
	}
	return cfg, cmp.Or(errs...)
}

func (o Options) endpoint(baseURL string) transport.Endpoint {
	return transport.Endpoint{URL: baseURL, SDKKey: o.SDKKey, Header: o.Header, Client: o.Client}
}

// scope covers what selects the data: the key, and a filter in a query. Hosts
// are left out, so that a cache survives a move to a Relay Proxy.
func (o Options) scope() string {
	parts := []string{strings.TrimSpace(o.SDKKey), parseURL(o.StreamURL).RawQuery, parseURL(o.PollURL).RawQuery}
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:])
}

// parseURL leaves it to the transports to refuse a bad URL.
func parseURL(raw string) *url.URL {
	if u, err := url.Parse(strings.TrimSpace(raw)); err == nil {
		return u
	}
	return &url.URL{}
}
