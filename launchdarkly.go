package flagpipe

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/baseurl"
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

// LaunchDarkly returns the Config for LaunchDarkly's service, or a Relay Proxy.
// It may be adjusted before it goes to [New]. Its sources are named "stream",
// "poll", "fdv1-stream" and "fdv1-poll", and may be wrapped. If you rename
// "fdv1-stream" among the synchronizers, change [Config.Standby] with it.
func LaunchDarkly(o Options) (Config, error) {
	given := o
	o.StreamURL, o.PollURL = baseurl.Pair(o.StreamURL, o.PollURL)
	o.StreamURL = cmp.Or(o.StreamURL, "https://"+defaultStreamHost)
	o.PollURL = cmp.Or(o.PollURL, "https://"+defaultPollHost)
	var intervalErr error
	o.PollInterval, intervalErr = o.allowedInterval()
	cfg, err := o.config(transport.NewKeyring(o.SDKKey, o.SDKKeyFunc))
	if err := cmp.Or(err, intervalErr); err != nil {
		return Config{}, fmt.Errorf("flagpipe: %w", err)
	}

	log := cmp.Or(o.Logger, slog.Default())
	if o.PollInterval != given.PollInterval {
		log.Warn("poll interval raised to the least that LaunchDarkly's hosts allow", "from", given.PollInterval, "to", o.PollInterval)
	}
	return cfg, nil
}

func (o Options) config(keys *transport.Keyring) (Config, error) {
	var errs []error
	list := func(s pipeline.Source, err error) []pipeline.Source {
		errs = append(errs, err)
		return []pipeline.Source{s}
	}
	streaming := sse.Config{Endpoint: o.endpoint(o.StreamURL, keys), IdleTimeout: o.IdleTimeout}
	polling := poll.Config{Endpoint: o.endpoint(o.PollURL, keys), Interval: o.PollInterval}
	cfg := Config{
		Logger: o.Logger, Overrides: o.Overrides, RetryRetired: true,
		Cache: o.cache(keys), SDKKeys: keys.All, Keyring: keys,
	}
	if o.HeaderTimeout > defaultStartTimeout {
		cfg.StartTimeout = o.HeaderTimeout
	}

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
		if o.FDv1 != FDv1None {
			cfg.Synchronizers, cfg.Standby = append(cfg.Synchronizers, list(sse.NewFDv1(streaming))...), "fdv1-stream"
		}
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
	return cfg, cmp.Or(errs...)
}

func (o Options) endpoint(baseURL string, keys *transport.Keyring) transport.Endpoint {
	return transport.Endpoint{URL: baseURL, Keyring: keys, Header: o.Header, Client: o.Client, HeaderTimeout: o.HeaderTimeout}
}

// cache belongs to the key that last brought data.
func (o Options) cache(keys *transport.Keyring) Cache {
	scope := func() string {
		key, _ := keys.Working()
		return o.scope(key)
	}
	if o.SDKKeyFunc != nil && o.CacheScope == "" {
		return Cache{Path: o.CachePath, ScopeFunc: scope}
	}
	return Cache{Path: o.CachePath, Scope: scope()}
}

// allowedInterval refuses too short an interval against the default host, and
// raises it against LaunchDarkly's others, where a refusal would break callers.
func (o Options) allowedInterval() (time.Duration, error) {
	switch host := hostOf(o.PollURL); {
	case o.PollInterval <= 0 || o.PollInterval >= minHostedInterval:
	case host == defaultPollHost:
		return 0, fmt.Errorf("the poll interval is %v: LaunchDarkly's host may be polled every %v at most", o.PollInterval, minHostedInterval)
	case baseurl.IsHosted(host):
		return minHostedInterval, nil
	}
	return o.PollInterval, nil
}

// scope covers what selects the data: the key or the name given in its place, and
// a filter in a query. Hosts are left out, so that a cache survives a move to a Relay Proxy.
func (o Options) scope(key string) string {
	parts := []string{cmp.Or(o.CacheScope, key), parseURL(o.StreamURL).RawQuery, parseURL(o.PollURL).RawQuery}
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:])
}

func hostOf(raw string) string { return strings.ToLower(parseURL(raw).Hostname()) }

// parseURL leaves it to the transports to refuse a bad URL.
func parseURL(raw string) *url.URL {
	if u, err := url.Parse(strings.TrimSpace(raw)); err == nil {
		return u
	}
	return &url.URL{}
}
