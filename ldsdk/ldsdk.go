// Package ldsdk has flagpipe deliver the data of LaunchDarkly's official Go SDK.
// A service changes one line, and keeps its evaluation calls, events, hooks and
// listeners:
//
//	ld.MakeCustomClient(key, ldsdk.DataSystem(flagpipe.Options{}).Configure(ld.Config{}), 5*time.Second)
//
// flagpipe is an independent project, neither made nor endorsed by LaunchDarkly.
package ldsdk

import (
	"sync/atomic"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe"
)

// A System describes a pipeline for the SDK to run. Give the SDK's Config to
// [System.Configure].
type System struct {
	options    func() flagpipe.Options // a function, so that fmt cannot print their secrets
	makeConfig func(flagpipe.Options) (flagpipe.Config, error)
	persistent persistentStore
	latest     atomic.Pointer[feed]
}

// A persistentStore has no builder if the client has no such store.
type persistentStore struct {
	builder subsystems.ComponentConfigurer[subsystems.DataStore]
	mode    subsystems.DataStoreMode
}

// DataSystem runs the [flagpipe.LaunchDarkly] preset inside the SDK.
//
// What options leaves empty comes from the SDK's own config: the key, the
// service endpoints, the HTTP client with its proxy, certificates and a raised
// timeout, and the logger. Its headers are added to the SDK's. A relay's URL given
// for only streaming or only polling is used for both. As in the SDK, a poll
// interval under 30s is raised to 30s.
func DataSystem(options flagpipe.Options) *System { return Custom(options, flagpipe.LaunchDarkly) }

// Custom is [DataSystem] for a Config of your own, with other sources, stages or
// timings. When the SDK builds its client, configure is given options, completed
// from the SDK's config. A Config without a logger or overrides gets those in options.
func Custom(options flagpipe.Options, configure func(flagpipe.Options) (flagpipe.Config, error)) *System {
	return &System{options: func() flagpipe.Options { return options }, makeConfig: configure}
}

// WithStore adds one of the SDK's persistent stores, and returns s. Until the pipeline
// has been Valid, it follows the store as one more copy of the flags. In read-write
// mode flagpipe then writes the store in the background, and never over newer data.
// Its faults are in [flagpipe.Status.StoreError].
func (s *System) WithStore(store subsystems.ComponentConfigurer[subsystems.DataStore], mode subsystems.DataStoreMode) *System {
	s.persistent = persistentStore{store, mode}
	return s
}

// Composite returns the pipeline of the client most recently made from s, for
// its status, health and metrics. It is nil before that. The SDK runs and stops
// it; an offline client's is Off from the start, so its Refresh fails at once.
func (s *System) Composite() *flagpipe.Composite {
	if f := s.latest.Load(); f != nil {
		return f.composite
	}
	return nil
}
