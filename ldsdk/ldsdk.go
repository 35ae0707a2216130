// Package ldsdk makes flagpipe the data system of LaunchDarkly's official Go
// SDK. A service changes one line, and keeps its evaluation calls, events, hooks
// and listeners:
//
//	ld.MakeCustomClient(key, ld.Config{DataSystem: ldsdk.DataSystem(flagpipe.Options{})}, 5*time.Second)
//
// flagpipe is an independent project, neither made nor endorsed by LaunchDarkly.
package ldsdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/baseurl"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A System is a value for the DataSystem field of the SDK's Config.
type System struct {
	options   func() flagpipe.Options // out of fmt's sight, since they hold secrets
	configure func(flagpipe.Options) (flagpipe.Config, error)
	store     subsystems.ComponentConfigurer[subsystems.DataStore]
	storeMode subsystems.DataStoreMode
	composite atomic.Pointer[flagpipe.Composite]
}

// DataSystem runs the [flagpipe.LaunchDarkly] preset inside the SDK.
//
// What options leaves empty comes from the SDK's own config: the key, the
// service endpoints, the HTTP client with its proxy and certificates, and the
// logger. Its headers are added to the SDK's. A relay's URL given for only
// streaming or only polling is used for both. As in the SDK, a poll interval
// under 30s is raised to 30s.
func DataSystem(options flagpipe.Options) *System { return Custom(options, flagpipe.LaunchDarkly) }

// Custom is [DataSystem] for a Config of your own, with other sources, stages or
// timings. When the SDK builds its client, configure is given options, completed
// from the SDK's config. A Config without a logger gets the one in options.
func Custom(options flagpipe.Options, configure func(flagpipe.Options) (flagpipe.Config, error)) *System {
	return &System{options: func() flagpipe.Options { return options }, configure: configure}
}

// WithStore adds one of the SDK's persistent stores, and returns s. The SDK
// evaluates from that store until flagpipe has data that a source has confirmed;
// cached data is never sent, since it could overwrite what the fleet shares.
// So with a store, the Composite being Ready does not show that the SDK has flags.
func (s *System) WithStore(store subsystems.ComponentConfigurer[subsystems.DataStore], mode subsystems.DataStoreMode) *System {
	s.store, s.storeMode = store, mode
	return s
}

// Composite returns the pipeline of the client most recently made from s, for
// its status, health and metrics. It is nil before that. The SDK runs and stops
// it; an offline client's is never run.
func (s *System) Composite() *flagpipe.Composite { return s.composite.Load() }

// Build is called by the SDK.
func (s *System) Build(sdk subsystems.ClientContext) (subsystems.DataSystemConfiguration, error) {
	cfg, err := s.config(sdk)
	if err != nil {
		return subsystems.DataSystemConfiguration{}, err
	}
	composite, err := flagpipe.New(cfg)
	if err != nil {
		return subsystems.DataSystemConfiguration{}, err
	}
	s.composite.Store(composite)

	// With a single synchronizer the SDK's own failover timers stay off.
	only := &synchronizer{composite: composite, follower: newFollower(cfg.Logger, s.store != nil)}
	builder := ldcomponents.DataSystem().Custom().Synchronizers(only)
	if s.store != nil {
		builder.DataStore(s.store, s.storeMode)
	}
	return builder.Build(sdk)
}

func (s *System) config(sdk subsystems.ClientContext) (flagpipe.Config, error) {
	if sdk.GetOffline() { // which needs no key, and starts nothing
		offline := pipeline.NewSource("offline", func(context.Context, pipeline.Request, chan<- pipeline.Result) error {
			return pipeline.Terminal(errors.New("the SDK is offline"))
		})
		return flagpipe.Config{Synchronizers: []pipeline.Source{offline}}, nil
	}
	if s.configure == nil {
		return flagpipe.Config{}, errors.New("ldsdk: no function to make the config")
	}
	options := complete(s.options(), sdk)
	cfg, err := s.configure(options)
	if err != nil {
		return cfg, fmt.Errorf("ldsdk: %w", err)
	}
	cfg.Logger = cmp.Or(cfg.Logger, options.Logger)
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
	if !endpoints.PartialSpecificationRequested() {
		o.StreamURL, o.PollURL = baseurl.Pair(o.StreamURL, o.PollURL)
	}

	o.PollInterval = max(o.PollInterval, 30*time.Second)
	if o.Client == nil {
		o.Client = sdk.GetHTTP().CreateHTTPClient()
	}
	if o.Logger == nil {
		o.Logger = slog.New(newLogHandler(sdk.GetLogging().Loggers))
	}
	return o
}
