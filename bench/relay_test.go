package bench

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
)

const relayKey = "sdk-bench"

// A runningRelay is a relay and its pipeline, whose upstream the benchmark plays.
type runningRelay struct {
	*relay.Handler
	flags    *flagpipe.Composite
	upstream *pipelinetest.Script
	stop     func()
	version  int // of the latest change
}

// startRelay returns once the relay serves the set.
func startRelay(b *testing.B, set pipeline.ChangeSet) *runningRelay {
	r, quiet := &runningRelay{upstream: pipelinetest.NewScript("upstream"), version: 1}, slog.New(slog.DiscardHandler)
	var err error
	r.flags, err = flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{r.upstream}, Logger: quiet})
	require.NoError(b, err)
	r.Handler, err = relay.New(r.flags, relay.Config{SDKKeys: []string{relayKey}, Logger: quiet})
	require.NoError(b, err)

	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = r.flags.Run(ctx) })
	running.Go(func() { _ = r.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	r.deliver(set)
	return r
}

// deliver returns once the relay serves the set.
func (r *runningRelay) deliver(set pipeline.ChangeSet) {
	set.Selector = pipeline.Selector{State: "upstream", Version: r.version}
	r.upstream.Add(pipelinetest.Send(pipeline.Result{Data: &set}))
	last := set.Changes[len(set.Changes)-1]
	for route := "/sdk/" + string(last.Kind) + "s/" + last.Key; ; time.Sleep(50 * time.Microsecond) {
		w := httptest.NewRecorder()
		r.get(context.Background(), w, route)
		if served := (pipeline.Item{Object: w.Body.Bytes()}); w.Code == http.StatusOK && label.Version(served) == last.Version {
			return
		}
	}
}

// change returns the selector from before the change.
func (r *runningRelay) change(next func(version int) pipeline.Change) (basis string) {
	basis = r.flags.Snapshot().Digest()
	r.version++
	r.deliver(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{next(r.version)}})
	return basis
}

func oneFlag(version int) pipeline.Change { return flagPut(version%usual, version) }

func (r *runningRelay) get(ctx context.Context, w http.ResponseWriter, target string, header ...string) {
	request := httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	request.Header.Set("Authorization", relayKey)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	r.ServeHTTP(w, request)
}

// A relayClient is a ResponseWriter that keeps nothing, and calls write with the size of each write.
type relayClient struct {
	header http.Header
	write  func(n int)
}

func newRelayClient(write func(n int)) relayClient { return relayClient{http.Header{}, write} }

func (c relayClient) Header() http.Header { return c.header }
func (relayClient) WriteHeader(int)       {}
func (relayClient) Flush()                {}

func (c relayClient) Write(b []byte) (int, error) {
	c.write(len(b))
	return len(b), nil
}

// From the first data to the first answer, which includes parsing every flag.
func BenchmarkRelayStart(b *testing.B) {
	set := fullSet(usual)
	for b.Loop() {
		startRelay(b, set).stop()
	}
}

// A hundred clients resume together from some one-flag change sets behind.
func BenchmarkRelayCatchUp(b *testing.B) {
	for _, behind := range []int{16, 17, 900} {
		b.Run(fmt.Sprint("behind=", behind), func(b *testing.B) {
			r := startRelay(b, fullSet(usual))
			defer r.stop()
			var bases []string
			for range behind - 1 {
				bases = append(bases, r.change(oneFlag))
			}
			for i := 0; b.Loop(); i++ {
				b.StopTimer()
				bases = append(bases, r.change(oneFlag))
				b.StartTimer()
				for range 100 {
					r.get(b.Context(), newRelayClient(func(int) {}), "/sdk/poll?basis="+bases[i])
				}
			}
			require.Zero(b, r.Stats().FullTransfers)
		})
	}
}

// Thirty clients resume from different states, and stall in one 3 MB segment.
func BenchmarkRelaySlowReaders(b *testing.B) {
	const readers = 30
	large := func(version int) pipeline.Change {
		object := fmt.Appendf(nil, `{"key":"large","included":["user"%s],"version":%d}`, strings.Repeat(`,"user-0123456789"`, 166_000), version)
		return pipeline.Put(pipeline.KindSegment, "large", version, object)
	}
	set := fullSet(usual)
	set.Changes = append(set.Changes, large(1))
	r := startRelay(b, set)
	defer r.stop()
	var held float64
	for b.Loop() {
		b.StopTimer()
		var bases []string
		for range readers {
			bases = append(bases, r.change(oneFlag))
		}
		r.change(large)
		before := liveHeap()
		b.StartTimer()

		ctx, hangUp := context.WithCancel(b.Context())
		var stalled, ended sync.WaitGroup
		stalled.Add(readers)
		for _, basis := range bases {
			stall := sync.OnceFunc(func() { stalled.Done(); <-ctx.Done() })
			ended.Go(func() { r.get(ctx, newRelayClient(func(int) { stall() }), "/sdk/stream?basis="+basis) })
		}
		stalled.Wait()

		b.StopTimer()
		held = liveHeap() - before
		hangUp()
		ended.Wait()
		b.StartTimer()
	}
	require.Zero(b, r.Stats().FullTransfers)
	b.ReportMetric(held/1e6, "MB-held")
}

// The first poll for everything with gzip: after a change, and in a new process.
func BenchmarkRelayFirstGzipPoll(b *testing.B) {
	set := fullSet(usual)
	poll := func(b *testing.B, r *runningRelay) {
		size := 0
		r.get(b.Context(), newRelayClient(func(n int) { size += n }), "/sdk/latest-all", "Accept-Encoding", "gzip")
		b.ReportMetric(float64(size)/1e6, "MB-sent")
	}
	b.Run("after=change", func(b *testing.B) {
		r := startRelay(b, set)
		defer r.stop()
		poll(b, r)
		for b.Loop() {
			b.StopTimer()
			r.change(oneFlag)
			b.StartTimer()
			poll(b, r)
		}
	})
	b.Run("after=start", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			r := startRelay(b, set)
			b.StartTimer()
			poll(b, r)
			r.stop()
		}
	})
}
