package fleettest

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/peers"
	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
	"github.com/flagpipe/flagpipe/store"
)

const (
	fleetKey = "sdk-fleet-key"
	// No request leaves the process: these only tell a route which host is meant.
	balancerURL = "http://127.0.0.1:1"
	upstreamURL = "http://127.0.0.1:2"
	// edge is the index of the replica of the second tier, which reads the other two.
	edge = 2
)

var quiet = slog.New(slog.DiscardHandler)

// A replica is a relay with a cache, overrides and peers, as flagpipe serve runs one.
type replica struct {
	name     string
	mode     flagpipe.Mode
	front    host // where its clients and peers reach it
	uplink   host // where it reaches the upstream
	link     link
	peerLink link
	peers    []pipeline.Source
	override int       // the index of the flag that its operator has overridden, or -1
	editedAt time.Time // when its operator last changed that
	wrongKey atomic.Bool
	cache    cache.File

	// Of the running process. flags is nil while it is stopped.
	flags     *flagpipe.Composite
	overrides *pipelinetest.Script
	witness   *witness
	stop      func()
}

func (f *fleet) newReplica(i int, mode flagpipe.Mode) *replica {
	r := &replica{name: fmt.Sprint("replica ", i), mode: mode, override: -1, stop: func() {}}
	r.cache.Path = filepath.Join(f.folder, fmt.Sprint(i), "flags.cache")
	r.link.clock, r.peerLink.clock = &r.front.clock, &r.front.clock
	if i == edge {
		r.link.route = func(*http.Request) *host { return &f.replicas[f.edgeReads.Load()].front }
		return r
	}
	r.link.route = func(*http.Request) *host { return &r.uplink }
	r.peerLink.route = func(req *http.Request) *host {
		if req.Host == "127.0.0.1:10" {
			return &f.replicas[1-i].front
		}
		return f.staging.relayFor(r.flags)
	}
	urls := []string{"http://127.0.0.1:10"}
	if f.staging.isPeer {
		urls = append(urls, "http://127.0.0.1:11")
	}
	source, err := peers.New(urls, func() string { return fleetKey }, r.snapshot, testkit.ServeInMemory(f.t, &r.peerLink))
	require.NoError(f.t, err)
	r.peers = []pipeline.Source{source}
	return r
}

func (r *replica) snapshot() *store.Snapshot { return r.flags.Snapshot() }

func (r *replica) key() string {
	if r.wrongKey.Load() {
		return stagingKey
	}
	return fleetKey
}

func (r *replica) sendOverrides() {
	set := &pipeline.ChangeSet{Intent: pipeline.Full}
	if r.override >= 0 {
		set.Changes = []pipeline.Change{setting{1, overridden}.change(flagKeys[r.override])}
	}
	r.overrides.Add(pipelinetest.Send(pipeline.Result{Data: set}))
}

func (f *fleet) emptyDisk(r *replica) { require.NoError(f.t, os.RemoveAll(filepath.Dir(r.cache.Path))) }

// move puts a stopped replica, with its cache, on a machine that has another clock.
func (f *fleet) move(r *replica, offset time.Duration) {
	ahead := r.front.clock.get() - offset
	r.front.clock.set(offset)
	set, err := r.cache.Read(0)
	if err != nil || ahead == 0 {
		return
	}
	record, _ := set.Provenance.MarshalText()
	require.NoError(f.t, set.Provenance.UnmarshalText(shiftRecords(record, ahead)))
	require.NoError(f.t, os.Remove(r.cache.Path))
	require.NoError(f.t, r.cache.Write(new(store.Snapshot).Apply(set), set.Selector, time.Time{}))
}

func (f *fleet) startReplica(i int) {
	r := f.replicas[i]
	r.wrongKey.Store(false) // a start with another key is deliberate
	r.overrides = pipelinetest.NewScript("overrides")
	r.sendOverrides()
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKeyFunc: r.key, Mode: r.mode, StreamURL: upstreamURL, PollURL: upstreamURL, Client: &http.Client{Transport: &r.link},
		CachePath: r.cache.Path, CacheScope: "fleet", Overrides: r.overrides, Logger: f.logger(r.name),
	})
	require.NoError(f.t, err)
	cfg.JitterSeed, cfg.Backups, cfg.BackupsFirst, r.cache.Scope = f.random.Uint64(), r.peers, i != edge, cfg.Cache.Scope
	flags, err := flagpipe.New(cfg)
	require.NoError(f.t, err)
	handler, err := relay.New(flags, relay.Config{SDKKeys: []string{fleetKey}, Logger: quiet})
	require.NoError(f.t, err)

	r.flags, r.witness = flags, f.witness(r.name, replicasGoForward)
	if i != edge && f.replicas[1-i].flags != nil {
		r.witness.inherit(f.replicas[1-i].witness)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(follow(flags, r.witness))
	running.Go(func() { _ = flags.Run(ctx) })
	running.Go(func() { _ = handler.Run(ctx) })
	r.front.serve(handler)
	r.stop = func() {
		r.front.serve(nil)
		r.front.sever(false)
		cancel()
		running.Wait()
		r.flags, r.stop = nil, func() {}
	}
}

// cutOff leaves a replica of the first tier without its upstream.
func (r *replica) cutOff(silently bool) {
	r.uplink.serve(nil)
	r.uplink.sever(silently)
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
