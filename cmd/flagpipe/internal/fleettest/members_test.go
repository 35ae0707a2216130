package fleettest

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/peers"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
)

const (
	fleetKey = "sdk-fleet-key"
	// No request leaves the process: these only tell a route which host is meant.
	balancerURL = "http://127.0.0.1:1"
	upstreamURL = "http://127.0.0.1:2"
)

var (
	quiet    = slog.New(slog.DiscardHandler)
	peerURLs = []string{"http://127.0.0.1:10", "http://127.0.0.1:11"}
)

// A replica is a relay with a cache, overrides and peers, as flagpipe serve runs one.
type replica struct {
	front    host         // where pods reach it
	uplink   host         // where it reaches the upstream
	peerPort *http.Client // where its peers do
	override int          // the index of the flag that its operator has overridden, or -1

	// Of the running process. flags is nil while it is stopped.
	flags     *flagpipe.Composite
	overrides *pipelinetest.Script
	witness   *witness
	stop      func()
}

func (r *replica) sendOverrides() {
	set := &pipeline.ChangeSet{Intent: pipeline.Full}
	if r.override >= 0 {
		set.Changes = []pipeline.Change{setting{1, overridden}.change(flagKeys[r.override])}
	}
	r.overrides.Add(pipelinetest.Send(pipeline.Result{Data: set}))
}

func (f *fleet) cachePath(i int) string { return filepath.Join(f.folder, fmt.Sprint(i, ".cache")) }

func (f *fleet) startReplica(i int, emptyDisk bool) {
	r, other := f.replicas[i], f.replicas[1-i]
	if emptyDisk {
		require.NoError(f.t, os.RemoveAll(f.cachePath(i)))
	}
	r.overrides = pipelinetest.NewScript("overrides")
	r.sendOverrides()
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: fleetKey, StreamURL: upstreamURL, PollURL: upstreamURL, Client: &http.Client{Transport: &r.uplink},
		CachePath: f.cachePath(i), Overrides: r.overrides, Logger: quiet,
	})
	require.NoError(f.t, err)
	cfg.JitterSeed, cfg.Backups, cfg.BackupsFirst = f.random.Uint64(), f.peers(), true
	flags, err := flagpipe.New(cfg)
	require.NoError(f.t, err)
	handler, err := relay.New(flags, relay.Config{SDKKeys: []string{fleetKey}, Logger: quiet})
	require.NoError(f.t, err)

	w := f.witness(fmt.Sprint("replica ", i), replicasGoForward)
	if other.flags != nil {
		w.inherit(other.witness)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(follow(flags, w))
	running.Go(func() { _ = flags.Run(ctx) })
	running.Go(func() { _ = handler.Run(ctx) })
	r.front.serve(handler)
	r.flags, r.witness, r.stop = flags, w, func() {
		r.front.serve(nil)
		r.front.sever(false)
		cancel()
		running.Wait()
		r.flags, r.stop = nil, func() {}
	}
}

func (f *fleet) peers() []pipeline.Source {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		to := f.replicas[address[len(address)-1]-'0']
		return to.peerPort.Transport.(*http.Transport).DialContext(ctx, network, address)
	}
	source, err := peers.New(peerURLs, func() string { return fleetKey }, &http.Client{Transport: &http.Transport{DialContext: dial}})
	require.NoError(f.t, err)
	return []pipeline.Source{source}
}

// follow returns a function that shows w each state that flags serves, until it stops.
func follow(flags *flagpipe.Composite, w *witness) func() {
	updates := flags.Watch(context.Background())
	return func() {
		for u := range updates {
			if u.Status.Ready && u.Status.State != flagpipe.Off {
				w.see(valuesOf(u.Snapshot))
			}
		}
	}
}

// A pod is a service with the official SDK on flagpipe, and the shared store.
type pod struct {
	mode flagpipe.Mode
	// pollsUpstream sends its polls past the replicas.
	pollsUpstream bool
	// replica is the one that the balancer gives its new requests to.
	replica atomic.Int64

	client      *ld.LDClient
	flags       *flagpipe.Composite
	evaluations *witness
	stop        func()
}

func (f *fleet) startPod(i int) {
	p, seed := f.pods[i], f.random.Uint64()
	options := flagpipe.Options{Mode: p.mode, StreamURL: balancerURL, PollURL: balancerURL, Logger: quiet}
	if p.pollsUpstream {
		options.PollURL = upstreamURL
	}
	options.Client = &http.Client{Transport: route(func(r *http.Request) *host {
		if r.URL.Port() == "2" {
			return &f.podsUplink
		}
		return &f.replicas[p.replica.Load()].front
	})}
	system := ldsdk.Custom(options, func(o flagpipe.Options) (flagpipe.Config, error) {
		cfg, err := flagpipe.LaunchDarkly(o)
		cfg.JitterSeed = seed
		return cfg, err
	}).WithStore(ldcomponents.PersistentDataStore(f.database).NoCaching(), subsystems.DataStoreModeReadWrite)
	client, err := ld.MakeCustomClient(fleetKey, system.Configure(ld.Config{
		Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging(),
		ServiceEndpoints: ldcomponents.RelayProxyEndpoints(balancerURL),
	}), time.Duration(0))
	require.NoError(f.t, err)

	var following sync.WaitGroup
	following.Go(follow(system.Composite(), f.witness(fmt.Sprint("pod ", i), podsGoForward)))
	p.client, p.flags, p.evaluations = client, system.Composite(), f.witness(fmt.Sprint("pod ", i, "'s evaluation"), podsGoForward)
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
