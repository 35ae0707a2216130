package bench

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	poll "github.com/flagpipe/flagpipe/transport/http"
)

const burstSize = 20_000

// BenchmarkBurst sends 20,000 one-flag change sets at once to a client that holds the workload's flags.
func BenchmarkBurst(b *testing.B) { onEachWorkload(b, compareBursts) }

func compareBursts(b *testing.B, w workload) {
	flags := make([]int, burstSize)
	for n := range flags {
		flags[n] = n % w.items
	}
	stream := w.stream()
	burst, last := w.oneFlagChanges(flags)
	run := func(b *testing.B, connect func(server) (await, stop func())) {
		var mallocs uint64
		for b.Loop() {
			b.StopTimer()
			s := serve(b, stream)
			await, stop := connect(s)
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			b.StartTimer()
			s.more <- burst
			await()
			b.StopTimer()
			runtime.ReadMemStats(&after)
			mallocs += after.Mallocs - before.Mallocs
			stop()
			b.StartTimer()
		}
		b.ReportMetric(float64(b.N*burstSize)/b.Elapsed().Seconds(), "sets/s")
		b.ReportMetric(float64(mallocs)/float64(b.N*burstSize), "allocs/set")
	}
	sides := comparison{}
	sides.run(b, officialSide, func(b *testing.B) {
		run(b, func(s server) (func(), func()) {
			o := loadOfficial(b, ldcomponents.StreamingDataSourceV2().BaseURI(s.url), w)
			return func() {
				for range burstSize - 1 {
					o.next(b)
				}
				require.Equal(b, last, o.next(b).Selector().Version())
			}, o.stop
		})
	})
	sides.run(b, "flagpipe", func(b *testing.B) {
		run(b, func(s server) (func(), func()) {
			r := load(b, s.streaming(b), w)
			return func() {
				r.awaitVersion(b, last)
				require.EqualValues(b, 1+burstSize, r.Status().Counts.ChangeSets)
				w.requireItem(b, r.Snapshot(), flags[burstSize-1], last)
			}, r.stop
		})
	})
}

// BenchmarkOneChange is from the server's write until a waiting goroutine has the change.
func BenchmarkOneChange(b *testing.B) { onMainWorkload(b, compareOneChange) }

func compareOneChange(b *testing.B, w workload) {
	stream, changes := w.stream(), [2][]byte{}
	for i := range changes {
		changes[i] = w.change(7%w.items, i+2)
	}
	run := func(b *testing.B, s server, nextVersion func() int) {
		var times []time.Duration
		for i := 0; b.Loop(); i = 1 - i {
			began := time.Now()
			s.more <- changes[i]
			version := nextVersion()
			times = append(times, time.Since(began))
			if version != i+2 {
				b.Fatalf("got version %d, want %d", version, i+2)
			}
		}
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2]), "median-ns")
	}
	sides := comparison{}
	sides.run(b, officialSide, func(b *testing.B) {
		s := serve(b, stream)
		o := loadOfficial(b, ldcomponents.StreamingDataSourceV2().BaseURI(s.url), w)
		defer o.stop()
		run(b, s, func() int { return o.next(b).Changes()[0].Version })
	})
	sides.run(b, "flagpipe", func(b *testing.B) {
		s := serve(b, stream)
		r := load(b, s.streaming(b), w)
		defer r.stop()
		updates := r.Watch(r.ctx)
		<-updates
		run(b, s, func() int { return (<-updates).Changes[0].Version })
	})
}

// fed returns a source that passes on whatever is sent to it.
func fed(name string) (pipeline.Source, chan<- pipeline.Result) {
	feed := make(chan pipeline.Result)
	return pipeline.NewSource(name, func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		for {
			select {
			case r := <-feed:
				if err := pipeline.Send(ctx, out, r); err != nil {
					return err
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}), feed
}

// loadFed starts a pipeline that holds n flags, and takes its changes from memory.
func loadFed(b *testing.B, n int) (running, chan<- pipeline.Result) {
	source, feed := fed("memory")
	go func() { feed <- pipeline.Result{Data: new(fullSet(n))} }()
	return load(b, flagpipe.Config{Synchronizers: []pipeline.Source{source}}, rules.withFlags(n)), feed
}

// alternating returns two versions of each of 256 flags, so that every one sent in turn is a change.
func alternating() (results []pipeline.Result) {
	for n := range 512 {
		results = append(results, pipeline.Result{Data: &pipeline.ChangeSet{
			Intent: pipeline.Partial, Changes: []pipeline.Change{flagPut(n%256, 2+n/256)},
		}})
	}
	return results
}

func BenchmarkWatchedChangeInLargeStore(b *testing.B) {
	r, feed := loadFed(b, large)
	defer r.stop()
	updates, changes := r.Watch(r.ctx), alternating()
	<-updates
	for i := 0; b.Loop(); i++ {
		feed <- changes[i%len(changes)]
		if u := <-updates; len(u.Changes) != 1 {
			b.Fatalf("got %d changes, want 1", len(u.Changes))
		}
	}
}

// BenchmarkIdenticalPoll is an FDv1 poll, with no ETag, of flags that have not changed.
func BenchmarkIdenticalPoll(b *testing.B) { onMainWorkload(b, pollIdentical) }

func pollIdentical(b *testing.B, w workload) {
	s := serve(b, w.fdv1Poll())
	r := load(b, synchronizing(b)(poll.NewFDv1(poll.Config{Endpoint: s.endpoint(), Interval: time.Nanosecond})), w)
	defer r.stop()
	updates := r.Watch(r.ctx)
	first := <-updates
	for b.Loop() {
		for before := r.Status().Counts.ChangeSets; r.Status().Counts.ChangeSets == before; {
			require.NoError(b, r.ctx.Err())
			time.Sleep(time.Millisecond)
		}
	}
	require.True(b, first.Snapshot.SameItems(r.Snapshot()))
	require.Empty(b, updates)
	b.ReportMetric(float64(len(updates)), "updates")
}

// BenchmarkDirective is from a source's send of a directive until the FDv1 source runs.
func BenchmarkDirective(b *testing.B) {
	var total time.Duration
	for b.Loop() {
		primary, feed := fed("primary")
		started := make(chan time.Time, 1)
		r := start(b, flagpipe.Config{
			Synchronizers: []pipeline.Source{primary},
			FDv1: []pipeline.Source{pipeline.NewSource("fdv1", func(ctx context.Context, _ pipeline.Request, _ chan<- pipeline.Result) error {
				started <- time.Now()
				<-ctx.Done()
				return nil
			})},
		})
		feed <- pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full}}
		require.NoError(b, r.WaitReady(r.ctx))
		began := time.Now()
		feed <- pipeline.Result{Fallback: &pipeline.Directive{}}
		total += (<-started).Sub(began)
		r.stop()
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
}
