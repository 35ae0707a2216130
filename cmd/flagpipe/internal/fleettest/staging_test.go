package fleettest

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
)

const stagingKey = "sdk-staging-key"

// staging is the other environment. Its flags have higher versions, and its copies are recent.
//
// Those copies are offered only to a pipeline that holds data. One that holds none does
// not know its own environment, and so has no reason to refuse them.
type staging struct {
	// isPeer and isBackup say whether the replicas, and the pods, are offered them.
	isPeer, isBackup bool

	server        *flagtest.Server
	relay, nobody host
	stop          func()
}

func stagingResult() pipeline.Result {
	set := &pipeline.ChangeSet{Intent: pipeline.Full}
	for _, key := range flagKeys {
		set.Changes = append(set.Changes, setting{99, foreign}.change(key))
	}
	return pipeline.Result{Data: set, EnvironmentID: "staging"}
}

func (f *fleet) startStaging() {
	s := &f.staging
	s.server = flagtest.NewInMemoryServer(stagingKey)
	s.server.Override(flagtest.Override{Header: http.Header{"X-Ld-Envid": {"staging"}}})
	s.server.Apply(stagingResult().Data.Changes...)
	s.stop = s.server.Close
	if !s.isPeer {
		return
	}
	source := pipelinetest.NewScript("upstream", pipelinetest.Send(stagingResult()))
	flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{source}, Logger: quiet})
	require.NoError(f.t, err)
	handler, err := relay.New(flags, relay.Config{SDKKeys: []string{fleetKey}, Logger: quiet})
	require.NoError(f.t, err)
	s.relay.serve(handler)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = flags.Run(ctx) })
	s.stop = func() {
		cancel()
		running.Wait()
		s.server.Close()
	}
}

func holdsData(flags *flagpipe.Composite) bool {
	return flags != nil && flags.Snapshot().WithoutOverrides().Len() > 0
}

func (s *staging) relayFor(flags *flagpipe.Composite) *host {
	if holdsData(flags) {
		return &s.relay
	}
	return &s.nobody
}

func stagingBackup(flags func() *flagpipe.Composite) pipeline.Source {
	return pipeline.NewSource("backup", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		if !holdsData(flags()) {
			return errors.New("it has nothing yet")
		}
		result := stagingResult()
		result.ConfirmedAt = time.Now()
		return pipeline.Send(ctx, out, result)
	})
}

// ServeHTTP is the upstream, where the key picks the environment.
func (f *fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") == stagingKey {
		f.staging.server.ServeHTTP(w, r)
	} else {
		f.upstream.ServeHTTP(w, r)
	}
}
