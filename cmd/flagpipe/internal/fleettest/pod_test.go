package fleettest

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A pod is a service with the official SDK on flagpipe, and the shared store.
type pod struct {
	name string
	mode flagpipe.Mode
	// pollsUpstream sends its polls past the replicas.
	pollsUpstream bool
	// replica is the one that the balancer gives its new requests to.
	replica atomic.Int64
	clock   clock
	link    link

	client      *ld.LDClient
	flags       *flagpipe.Composite
	evaluations *witness
	grip        grip
	stop        func()
}

func (f *fleet) addPod(mode flagpipe.Mode, replica int) *pod {
	p := &pod{name: fmt.Sprint("pod ", len(f.pods)), mode: mode}
	p.replica.Store(int64(replica))
	p.link.clock, p.link.route = &p.clock, func(r *http.Request) *host {
		if r.URL.Port() == "2" {
			return &f.podsUplink
		}
		return &f.replicas[p.replica.Load()].front
	}
	f.pods = append(f.pods, p)
	return p
}

func (f *fleet) startPod(p *pod) {
	options := flagpipe.Options{Mode: p.mode, StreamURL: balancerURL, PollURL: balancerURL, Client: &http.Client{Transport: &p.link}, Logger: f.logger(p.name)}
	if p.pollsUpstream {
		options.PollURL = upstreamURL
	}
	var backups []pipeline.Source
	var started atomic.Pointer[flagpipe.Composite]
	if f.staging.isBackup {
		backups = append(backups, stagingBackup(started.Load))
	}
	system := ldsdk.Custom(options, func(o flagpipe.Options) (flagpipe.Config, error) {
		cfg, err := flagpipe.LaunchDarkly(o)
		cfg.JitterSeed, cfg.Backups = f.random.Uint64(), backups
		return cfg, err
	}).WithStore(ldcomponents.PersistentDataStore(connection{f.database, &p.clock}).NoCaching(), subsystems.DataStoreModeReadWrite)
	client, err := ld.MakeCustomClient(fleetKey, system.Configure(ld.Config{
		Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging(),
		ServiceEndpoints: ldcomponents.RelayProxyEndpoints(balancerURL),
	}), time.Duration(0))
	require.NoError(f.t, err)
	started.Store(system.Composite())

	p.grip = grip{}
	var following sync.WaitGroup
	following.Go(follow(system.Composite(), f.witness(p.name, podsGoForward)))
	p.client, p.flags, p.evaluations = client, system.Composite(), f.witness(p.name+"'s evaluation", podsGoForward)
	p.stop = func() {
		require.NoError(f.t, client.Close())
		following.Wait()
	}
}

var user = ldcontext.New("user")

// evaluate reports false while the pod has nothing to evaluate from.
func (p *pod) evaluate() (v values, hasFlags bool) {
	for i, key := range flagKeys {
		value, err := p.client.IntVariation(key, user, absent)
		v[i], hasFlags = value, hasFlags || err == nil
	}
	return v, hasFlags || p.client.Initialized()
}
