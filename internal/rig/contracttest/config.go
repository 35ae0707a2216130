package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldlog"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
	"github.com/flagpipe/flagpipe/transport/sse"
)

type millis int64

func (m millis) duration() time.Duration { return time.Duration(m) * time.Millisecond }

// configuration is the part of the harness's that the declared capabilities use.
type configuration struct {
	Credential      string
	StartWaitTimeMs millis
	InitCanFail     bool
	TLS             struct{ SkipVerifyPeer bool }
	Proxy           struct{ HTTPProxy string }
	Tags            interfaces.ApplicationInfo
	Wrapper         struct{ Name, Version string }
	Events          struct {
		BaseURI           string
		Capacity          int
		EnableDiagnostics bool
		FlushIntervalMs   millis
	}
	ServiceEndpoints struct{ Streaming, Polling, Events string }
	DataSystem       struct {
		Initializers, Synchronizers []sourceChoice
		FDv1Fallback                *sourceParams
	}
}

type sourceChoice struct{ Streaming, Polling *sourceParams }

type sourceParams struct {
	BaseURI                             string
	InitialRetryDelayMs, PollIntervalMs millis
}

func (c configuration) newClient() (*ld.LDClient, error) {
	config := ldsdk.Custom(flagpipe.Options{PollInterval: c.pollInterval()}, c.pipelineConfig).Configure(c.sdkConfig())
	client, err := ld.MakeCustomClient(c.Credential, config, cmp.Or(c.StartWaitTimeMs.duration(), 5*time.Second))
	if err == nil || client != nil && c.InitCanFail {
		return client, nil
	}
	if client != nil {
		err = errors.Join(err, client.Close())
	}
	return nil, err
}

func (c configuration) sdkConfig() ld.Config {
	httpConfig := ldcomponents.HTTPConfiguration().ProxyURL(c.Proxy.HTTPProxy).Wrapper(c.Wrapper.Name, c.Wrapper.Version)
	if c.TLS.SkipVerifyPeer {
		httpConfig.HTTPClientFactory(func() *http.Client {
			return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} //nolint:gosec // what the harness asked for
		})
	}
	config := ld.Config{
		ApplicationInfo:  c.Tags,
		DiagnosticOptOut: !c.Events.EnableDiagnostics,
		Events:           ldcomponents.NoEvents(),
		HTTP:             httpConfig,
		Logging:          ldcomponents.Logging().MinLevel(ldlog.Warn),
		ServiceEndpoints: interfaces.ServiceEndpoints{
			Streaming: c.ServiceEndpoints.Streaming,
			Polling:   c.ServiceEndpoints.Polling,
			Events:    cmp.Or(c.Events.BaseURI, c.ServiceEndpoints.Events),
		}.WithPartialSpecification(),
	}
	if config.ServiceEndpoints.Events != "" { // without an address, events would go to LaunchDarkly
		config.Events = ldcomponents.SendEvents().
			Capacity(cmp.Or(c.Events.Capacity, ldcomponents.DefaultEventsCapacity)).
			FlushInterval(cmp.Or(c.Events.FlushIntervalMs.duration(), ldcomponents.DefaultFlushInterval))
	}
	return config
}

// pollInterval is the first that the harness gives: flagpipe's options have one for all.
func (c configuration) pollInterval() time.Duration {
	for _, choice := range append(slices.Clone(c.DataSystem.Synchronizers), sourceChoice{Polling: c.DataSystem.FDv1Fallback}) {
		if choice.Polling != nil && choice.Polling.PollIntervalMs > 0 {
			return choice.Polling.PollIntervalMs.duration()
		}
	}
	return 0
}

// pipelineConfig does not use the preset, so a source without an address is an
// error and never LaunchDarkly's host.
func (c configuration) pipelineConfig(o flagpipe.Options) (cfg flagpipe.Config, err error) {
	endpoint := func(p *sourceParams, otherwise string) transport.Endpoint {
		return transport.Endpoint{URL: cmp.Or(p.BaseURI, otherwise), SDKKey: o.SDKKey, Header: o.Header, Client: o.Client}
	}
	polling := func(p *sourceParams) poll.Config {
		return poll.Config{Endpoint: endpoint(p, c.ServiceEndpoints.Polling), Interval: o.PollInterval}
	}
	checked := func(source pipeline.Source, sourceErr error) pipeline.Source {
		err = errors.Join(err, sourceErr)
		return source
	}
	sources := func(choices []sourceChoice) (list []pipeline.Source) {
		for _, choice := range choices {
			if p := choice.Streaming; p != nil {
				cfg.MinBackoff = cmp.Or(cfg.MinBackoff, p.InitialRetryDelayMs.duration())
				list = append(list, checked(sse.New(sse.Config{Endpoint: endpoint(p, c.ServiceEndpoints.Streaming)})))
			} else if choice.Polling != nil {
				list = append(list, checked(poll.New(polling(choice.Polling))))
			}
		}
		return list
	}
	cfg.Initializers = sources(c.DataSystem.Initializers)
	cfg.Synchronizers = sources(c.DataSystem.Synchronizers)
	if p := c.DataSystem.FDv1Fallback; p != nil {
		cfg.FDv1 = []pipeline.Source{checked(poll.NewFDv1(polling(p)))}
	}
	return cfg, err
}
