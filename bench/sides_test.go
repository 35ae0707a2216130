package bench

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldlog"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport"
	"github.com/flagpipe/flagpipe/transport/sse"
)

const (
	sdkKey   = "bench-sdk-key"
	patience = time.Minute
)

var quiet = slog.New(slog.DiscardHandler)

// A server sends the same bytes to every request, with no Content-Length. A
// stream then stays open, and sends whatever is put on more.
type server struct {
	url  string
	more chan []byte
}

func serve(b *testing.B, body []byte) server { return serveEncoded(b, body, "") }

// serveGzip compresses body beforehand, so that the server's work is not timed.
func serveGzip(b *testing.B, body []byte) server {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(body)
	require.NoError(b, errors.Join(err, w.Close()))
	return serveEncoded(b, compressed.Bytes(), "gzip")
}

func serveEncoded(b *testing.B, body []byte, encoding string) server {
	more := make(chan []byte)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		streaming := strings.HasSuffix(r.URL.Path, "stream") || r.URL.Path == "/all"
		w.Header().Set("Content-Type", map[bool]string{true: "text/event-stream", false: "application/json"}[streaming])
		if encoding != "" {
			w.Header().Set("Content-Encoding", encoding)
		}
		for next := body; ; {
			_, _ = w.Write(next)
			if err := http.NewResponseController(w).Flush(); err != nil || !streaming {
				return
			}
			select {
			case next = <-more:
			case <-r.Context().Done():
				return
			}
		}
	}))
	b.Cleanup(s.Close)
	return server{s.URL, more}
}

func (s server) endpoint() transport.Endpoint { return transport.Endpoint{URL: s.url, SDKKey: sdkKey} }

func (s server) streaming(b *testing.B) flagpipe.Config {
	return synchronizing(b)(sse.New(sse.Config{Endpoint: s.endpoint()}))
}

func synchronizing(b *testing.B) func(pipeline.Source, error) flagpipe.Config {
	return func(source pipeline.Source, err error) flagpipe.Config {
		require.NoError(b, err)
		return flagpipe.Config{Synchronizers: []pipeline.Source{source}}
	}
}

// A running pipeline is our side: the whole public path.
type running struct {
	*flagpipe.Composite
	ctx  context.Context
	stop func()
}

func start(b *testing.B, cfg flagpipe.Config) running {
	cfg.Logger, cfg.StartTimeout = quiet, patience
	c, err := flagpipe.New(cfg)
	require.NoError(b, err)
	ctx, cancel := context.WithTimeout(b.Context(), 10*patience)
	done := make(chan error)
	go func() { done <- c.Run(ctx) }()
	return running{c, ctx, func() {
		cancel()
		require.NoError(b, <-done)
	}}
}

// load starts a pipeline and returns when the workload's flags are readable.
func load(b *testing.B, cfg flagpipe.Config, w workload) running {
	r := start(b, cfg)
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	require.NoError(b, r.WaitReady(ctx))
	require.Equal(b, w.items, r.Snapshot().Len())
	w.requireItem(b, r.Snapshot(), w.items-1, 1)
	return r
}

func (w workload) requireItem(b *testing.B, s *store.Snapshot, i, version int) {
	want := w.item(i, version)
	item, _ := s.Get(want.Kind, want.Key)
	require.Equal(b, string(want.Object), string(item.Object))
}

// awaitVersion polls, so that no watcher is in the measurement.
func (r running) awaitVersion(b *testing.B, version int) {
	for r.Snapshot().Selector().Version != version {
		require.NoError(b, r.ctx.Err())
		time.Sleep(200 * time.Microsecond)
	}
}

// An official synchronizer is their side: the SDK's own, up to its raw change set.
type official struct {
	subsystems.DataSynchronizer
	results <-chan subsystems.DataSynchronizerResult
}

type synchronizerBuilder = subsystems.ComponentConfigurer[subsystems.DataSynchronizer]

type noSelector struct{}

func (noSelector) Selector() subsystems.Selector { return subsystems.NoSelector() }

func loadOfficial(b *testing.B, builder synchronizerBuilder, w workload) official {
	synchronizer, err := builder.Build(subsystems.BasicClientContext{
		SDKKey:  sdkKey,
		HTTP:    subsystems.HTTPConfiguration{DefaultHeaders: http.Header{"Authorization": {sdkKey}}},
		Logging: subsystems.LoggingConfiguration{Loggers: ldlog.NewDisabledLoggers()},
	})
	require.NoError(b, err)
	o := official{synchronizer, synchronizer.Sync(noSelector{})}
	require.Len(b, o.next(b).Changes(), w.items)
	return o
}

func (o official) next(b *testing.B) *subsystems.ChangeSet {
	for result := range o.results {
		if result.ChangeSet != nil {
			return result.ChangeSet
		}
		require.Empty(b, result.Error.Kind, result.Error.Message)
	}
	b.Fatal("the official synchronizer ended without data")
	return nil
}

func (o official) stop() { _ = o.Close() }

// measure times each call of run, but not the function that it returns. Each
// starts after a collection, so that none pays for the garbage of the last.
func measure(b *testing.B, run func() (stop func())) {
	runtime.GC()
	for b.Loop() {
		stop := run()
		b.StopTimer()
		stop()
		runtime.GC()
		b.StartTimer()
	}
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
