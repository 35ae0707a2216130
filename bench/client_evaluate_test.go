package bench

import (
	"runtime"
	"testing"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces/flagstate"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
)

// eachClient runs a benchmark on a settled client of each side.
func eachClient(b *testing.B, run func(*testing.B, service, *ld.LDClient)) {
	onMainWorkload(b, func(b *testing.B, w workload) {
		s, sides := newService(b, w), comparison{}
		for _, side := range clientSides {
			client, stop := s.start(b, side, flagpipe.ModeStreaming)
			time.Sleep(side.settles)
			runtime.GC()
			sides.run(b, side.name, func(b *testing.B) { run(b, s, client) })
			stop()
		}
	})
}

// BenchmarkClientEvaluate is one evaluation, of each flag that a service reads in turn.
func BenchmarkClientEvaluate(b *testing.B) {
	eachClient(b, func(b *testing.B, s service, client *ld.LDClient) {
		for i := 0; b.Loop(); i++ {
			s.reads[i%evaluated].evaluate(b, client)
		}
	})
}

// BenchmarkClientEvaluateParallel is the same on every core.
func BenchmarkClientEvaluateParallel(b *testing.B) {
	eachClient(b, func(b *testing.B, s service, client *ld.LDClient) {
		b.RunParallel(func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				s.reads[i%evaluated].evaluate(b, client)
			}
		})
	})
}

func (s service) requireAll(b *testing.B, all flagstate.AllFlags) {
	require.Len(b, all.ToValuesMap(), s.flags)
	for _, r := range s.reads {
		require.True(b, r.want.Equal(all.GetValue(r.key)), r.key)
	}
}

// BenchmarkClientAllFlagsFirst is a start and the first AllFlagsState together. It reports
// the call alone as first-ns, and the heap that the client holds afterwards.
func BenchmarkClientAllFlagsFirst(b *testing.B) { onMainWorkload(b, compareFirstAllFlags) }

func compareFirstAllFlags(b *testing.B, w workload) {
	s, sides := newService(b, w), comparison{}
	for _, side := range clientSides {
		b.Run("side="+side.name, func(b *testing.B) {
			var held float64
			var took time.Duration
			before := liveHeap()
			measure(b, func() func() {
				client, stop := s.start(b, side, flagpipe.ModeStreaming)
				began := time.Now()
				all := client.AllFlagsState(device)
				took += time.Since(began)
				return func() {
					s.requireAll(b, all)
					all = flagstate.AllFlags{} // it is the caller's heap, not the client's
					held = liveHeap() - before
					stop()
				}
			})
			b.ReportMetric(float64(took)/float64(b.N), "first-ns")
			b.ReportMetric(held, "held-B")
			sides.report(b, side.name, "time", nsPerOp(b))
			sides.report(b, side.name, "heap", held)
		})
	}
}

// BenchmarkClientAllFlagsLater is each call after the first.
func BenchmarkClientAllFlagsLater(b *testing.B) {
	eachClient(b, func(b *testing.B, s service, client *ld.LDClient) {
		all := client.AllFlagsState(device)
		for b.Loop() {
			all = client.AllFlagsState(device)
		}
		s.requireAll(b, all)
	})
}
