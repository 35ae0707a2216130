package relay_test

import (
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
)

// An sdk evaluates a flag with an official SDK, and gives "absent" for one that it lacks.
type sdk func(key string) string

// A fleet is an upstream, relays behind one address, and official SDKs behind that.
type fleet struct {
	t        *testing.T
	upstream *flagtest.Server
	route    string        // where the SDKs get their changes
	tick     time.Duration // the scale of every wait
	serve    func(http.Handler) (url string, client *http.Client)
	startSDK func(url string, client *http.Client) sdk
	// keepsFirstBasis is for the Node SDK, whose basis does not follow its data.
	keepsFirstBasis bool

	upstreamURL, url       string
	upstreamClient, client *http.Client
	cachePath              string

	behind   atomic.Pointer[member] // where new requests go
	requests atomic.Int64           // requests on route
	sdk      sdk                    // the first
}

// A member is one of a fleet's relays.
type member struct {
	*replica
	overrides *pipelinetest.Script
	killed    atomic.Bool
}

func newUpstream(t *testing.T) *flagtest.Server {
	upstream, err := flagtest.NewServer(sdkKey)
	require.NoError(t, err)
	t.Cleanup(upstream.Close)
	return upstream
}

func (f *fleet) play(scene func(*fleet, *member)) {
	f.upstream.Apply(flag("a", 5, "first"), flag("b", 1, "first"))
	f.cachePath = filepath.Join(f.t.TempDir(), "flags.cache")
	f.upstreamURL, f.upstreamClient = f.serve(f.upstream)
	f.url, f.client = f.serve(f)
	first := f.startMember()
	f.moveTo(first, func() { f.sdk = f.startSDK(f.url, f.client) })
	f.expect("a", "first")
	scene(f, first)
}

func (f *fleet) startMember() *member {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: sdkKey, StreamURL: f.upstreamURL, PollURL: f.upstreamURL, Client: f.upstreamClient,
		CachePath: f.cachePath, PollInterval: 5 * f.tick,
	})
	require.NoError(f.t, err)
	m := &member{overrides: pipelinetest.NewScript("overrides")}
	m.override()
	cfg.Overrides, cfg.MinBackoff, cfg.MaxBackoff, cfg.ReadyGrace = m.overrides, f.tick, 5*f.tick, 25*f.tick
	m.replica = startReplica(f.t, cfg, relay.Config{})
	f.await("a ready relay", func() bool { return m.Stats().Ready })
	return m
}

func (m *member) override(items ...pipeline.Change) {
	m.overrides.Add(pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: items}}))
}

// kill breaks off its streams, with no orderly end.
func (m *member) kill() {
	m.killed.Store(true)
	m.stop()
}

// moveTo gives the address to m, and waits until cause has brought a client to it.
func (f *fleet) moveTo(m *member, cause func()) {
	f.behind.Store(m)
	before := f.requests.Load()
	cause()
	f.await("a request on "+f.route, func() bool { return f.requests.Load() > before && (m.Stats().Streams > 0 || !f.streams()) })
}

func (f *fleet) streams() bool { return f.route == "/all" || f.route == "/sdk/stream" }
func (f *fleet) fdv2() bool    { return f.route == "/sdk/stream" || f.route == "/sdk/poll" }

// ServeHTTP is the balancer.
func (f *fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m := f.behind.Load()
	if r.URL.Path == f.route {
		f.requests.Add(1)
	}
	m.ServeHTTP(w, r)
	if m.killed.Load() {
		panic(http.ErrAbortHandler)
	}
}

func (f *fleet) await(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(max(100*f.tick, time.Minute)); !done(); time.Sleep(f.tick) {
		require.True(f.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (f *fleet) expect(key, value string) {
	f.t.Helper()
	f.await(key+" to be "+value, func() bool { return f.sdk(key) == value })
}

// set changes the flag a upstream, and waits for the SDK to evaluate it.
func (f *fleet) set(version int, value string) {
	f.t.Helper()
	f.upstream.Apply(flag("a", version, value))
	f.expect("a", value)
}

func (f *fleet) remove(version int) {
	f.t.Helper()
	f.upstream.Apply(deletion("a", version))
	f.expect("a", "absent")
}

func (f *fleet) awaitSource(m *member, name string) {
	f.t.Helper()
	f.await("the source "+name, func() bool {
		status := m.flags.Status()
		return status.Source == name && status.State == flagpipe.Valid && (name != "stream" || f.upstream.Streams() > 0)
	})
}

func (f *fleet) beginOutage(m *member) {
	f.upstream.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	f.upstream.Drop()
	f.await("the outage", func() bool { return m.flags.Status().State == flagpipe.Interrupted })
}
