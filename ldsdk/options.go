package ldsdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/baseurl"
	"github.com/flagpipe/flagpipe/pipeline"
)

// defaultHeaderTimeout is that of [flagpipe.Options]. The SDK's timeout only raises it.
const defaultHeaderTimeout = 10 * time.Second

func (s *System) config(sdk subsystems.ClientContext) (flagpipe.Config, error) {
	if sdk.GetOffline() { // which needs no key, and starts nothing
		offline := pipeline.NewSource("offline", func(context.Context, pipeline.Request, chan<- pipeline.Result) error {
			return pipeline.Terminal(errors.New("the SDK is offline"))
		})
		return flagpipe.Config{Synchronizers: []pipeline.Source{offline}, Logger: slog.New(slog.DiscardHandler)}, nil
	}
	if s.makeConfig == nil {
		return flagpipe.Config{}, errors.New("ldsdk: no function to make the config")
	}
	options := complete(s.options(), sdk)
	cfg, err := s.makeConfig(options)
	if err != nil {
		return cfg, fmt.Errorf("ldsdk: %w", err)
	}
	cfg.Logger = cmp.Or(cfg.Logger, options.Logger)
	if cfg.Overrides == nil {
		cfg.Overrides = options.Overrides
	}
	return cfg, nil
}

func complete(o flagpipe.Options, sdk subsystems.ClientContext) flagpipe.Options {
	header := http.Header{}
	for _, layer := range []http.Header{sdk.GetHTTP().DefaultHeaders, o.Header} {
		for name, values := range layer {
			header[http.CanonicalHeaderKey(name)] = values
		}
	}
	o.SDKKey = cmp.Or(o.SDKKey, header.Get("Authorization"), sdk.GetSDKKey())
	header.Del("Authorization")
	o.Header = header.Clone()

	endpoints := sdk.GetServiceEndpoints()
	o.StreamURL, o.PollURL = cmp.Or(o.StreamURL, endpoints.Streaming), cmp.Or(o.PollURL, endpoints.Polling)
	if endpoints.PartialSpecificationRequested() && o.StreamURL+o.PollURL != "" { // the other URL is meant to be LaunchDarkly's
		o.StreamURL, o.PollURL = cmp.Or(o.StreamURL, ldcomponents.DefaultStreamingBaseURI), cmp.Or(o.PollURL, ldcomponents.DefaultPollingBaseURI)
	}
	o.StreamURL, o.PollURL = baseurl.Pair(o.StreamURL, o.PollURL)

	o.PollInterval = max(o.PollInterval, 30*time.Second)
	if o.Client == nil {
		o.Client = unfiltered(sdk.GetHTTP().CreateHTTPClient())
		if o.HeaderTimeout == 0 && o.Client != nil && o.Client.Timeout > defaultHeaderTimeout {
			o.HeaderTimeout = o.Client.Timeout // the SDK's ConnectTimeout
		}
	}
	if o.Logger == nil {
		o.Logger = slog.New(newLogHandler(sdk.GetLogging().Loggers))
	}
	return o
}
