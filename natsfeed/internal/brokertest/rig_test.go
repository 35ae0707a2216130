package brokertest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	// patience is for what must happen, on a busy machine; never is for what must not.
	patience = time.Minute
	never    = time.Hour

	sdkKey      = "test-key"
	beatSubject = "flagpipe.flags.beat"
)

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is an upstream and a real broker. Its followers never time out or fail
// over unless a test shortens the limit that it is about.
type rig struct {
	t        *testing.T
	upstream *flagtest.Server
	broker   *broker
	feed     natsfeed.Config
}

func newRig(t *testing.T) *rig { return newRigOn(t, &server.Options{}) }

func newRigOn(t *testing.T, options *server.Options) *rig {
	upstream, err := flagtest.NewServer(sdkKey)
	require.NoError(t, err)
	t.Cleanup(upstream.Close)
	b := startBroker(t, options)
	return &rig{t, upstream, b, natsfeed.Config{URL: b.url(), Stream: "flags", Heartbeat: 50 * time.Millisecond, DeadAfter: never, Logger: quiet}}
}

// A task is a goroutine that ends with the test at the latest.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func start(t *testing.T, run func(context.Context) error) *task {
	ctx, cancel := context.WithCancel(context.Background())
	k := &task{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(k.done)
		k.err = run(ctx)
	}()
	t.Cleanup(k.stop)
	return k
}

func (k *task) stop() {
	k.cancel()
	<-k.done
}

// result waits for the task to end by itself.
func (k *task) result(t *testing.T) error {
	t.Helper()
	receive(t, k.done)
	return k.err
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 10*time.Millisecond)
}

func (r *rig) preset(mode flagpipe.Mode) flagpipe.Config {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: sdkKey, StreamURL: r.upstream.URL(), PollURL: r.upstream.URL(),
		Mode: mode, FDv1: flagpipe.FDv1Stream, PollInterval: 50 * time.Millisecond, Logger: quiet,
	})
	require.NoError(r.t, err)
	cfg.StartTimeout, cfg.FailoverAfter, cfg.ReturnAfter = never, never, never
	cfg.MinBackoff, cfg.MaxBackoff = 20*time.Millisecond, 200*time.Millisecond
	return cfg
}

type testPublisher struct {
	*flagpipe.Composite
	pipeline, publishing *task
}

func (r *rig) startPublisher(adjust ...func(*flagpipe.Config)) *testPublisher {
	cfg := r.preset(flagpipe.ModeStreaming)
	for _, a := range adjust {
		a(&cfg)
	}
	c, err := flagpipe.New(cfg)
	require.NoError(r.t, err)
	feed := r.feed
	return &testPublisher{c, start(r.t, c.Run), start(r.t, func(ctx context.Context) error { return natsfeed.Publish(ctx, feed, c) })}
}

// kill stops the publishing first, so that followers get no word of it.
func (p *testPublisher) kill() {
	p.publishing.stop()
	p.pipeline.stop()
}

// A testFollower records what its NATS source delivers.
type testFollower struct {
	*flagpipe.Composite
	mu   sync.Mutex
	sets []pipeline.ChangeSet
}

func (r *rig) source() pipeline.Source {
	source, err := natsfeed.NewSource(r.feed)
	require.NoError(r.t, err)
	return source
}

func (r *rig) startFollower(adjust ...func(*flagpipe.Config)) *testFollower {
	f := &testFollower{}
	cfg := r.preset(flagpipe.ModePolling)
	cfg.Synchronizers = append([]pipeline.Source{r.source()}, cfg.Synchronizers...)
	cfg.Stages = []pipeline.Stage{f.record}
	for _, a := range adjust {
		a(&cfg)
	}
	var err error
	f.Composite, err = flagpipe.New(cfg)
	require.NoError(r.t, err)
	start(r.t, f.Run)
	return f
}

func (f *testFollower) record(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if in.Source == "nats" {
		f.sets = append(f.sets, in.Set)
	}
	return in.Set, nil
}

// received returns the change sets of any of the intents, in order.
func (f *testFollower) received(intents ...pipeline.Intent) (sets []pipeline.ChangeSet) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, set := range f.sets {
		if slices.Contains(intents, set.Intent) {
			sets = append(sets, set)
		}
	}
	return sets
}

func (r *rig) set(key string, value int) { r.upstream.SetFlag(key, json.RawMessage(fmt.Sprint(value))) }

// put returns a change whose object has about size bytes.
func put(key string, version, size int) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, version, fmt.Appendf(nil, `{"version":%d,"padding":%q}`, version, strings.Repeat("x", size)))
}

func (r *rig) awaitVersion(c *flagpipe.Composite, key string, version int) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	for u := range c.Watch(ctx) {
		if item, _ := u.Snapshot.Get(pipeline.KindFlag, key); item.Version == version {
			return
		}
	}
	require.FailNow(r.t, "a change did not arrive", "%s at version %d; status %+v", key, version, c.Status())
}

// converge waits until the publisher has that version of the flag, and the
// followers have all that the publisher has, from NATS.
func (r *rig) converge(p *testPublisher, key string, version int, followers ...*testFollower) {
	r.t.Helper()
	r.awaitVersion(p.Composite, key, version)
	eventually(r.t, func(c *assert.CollectT) {
		want := p.Snapshot()
		for _, f := range followers {
			status := f.Status()
			require.Equal(c, flagpipe.Valid, status.State, status.LastError)
			require.Equal(c, "nats", status.Source)
			require.Equal(c, want.Selector(), f.Snapshot().Selector())
			require.Zero(c, len(f.Snapshot().Diff(want)), "items that differ") //nolint:testifylint // Empty would print them all
		}
	})
}

func (r *rig) awaitStatus(f *testFollower, state flagpipe.State, source string) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) {
		status := f.Status()
		assert.Equal(c, state, status.State, status.LastError)
		assert.Equal(c, source, status.Source)
	})
}

func (r *rig) polls() []flagtest.Request {
	return slices.DeleteFunc(r.upstream.Requests(), func(req flagtest.Request) bool { return req.Route != flagtest.Poll })
}

func (r *rig) jetStream() jetstream.JetStream {
	nc, err := nats.Connect(r.feed.URL)
	require.NoError(r.t, err)
	r.t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	require.NoError(r.t, err)
	return js
}

func (r *rig) stream() jetstream.Stream {
	stream, err := r.jetStream().Stream(r.t.Context(), r.feed.Stream)
	require.NoError(r.t, err)
	return stream
}

// attempt runs the source once, with no loop. It delivers only as fast as the test receives.
func (r *rig) attempt(selector pipeline.Selector) (<-chan pipeline.Result, *task) {
	source, out := r.source(), make(chan pipeline.Result)
	return out, start(r.t, func(ctx context.Context) error {
		return source.Run(ctx, pipeline.Request{Selector: selector, Logger: quiet}, out)
	})
}

// A logBuffer is safe to read while it is written.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (r *rig) captureLog() *logBuffer {
	b := &logBuffer{}
	r.feed.Logger = slog.New(slog.NewTextHandler(b, nil))
	return b
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, b.String(), text) })
}
