package bench

import (
	"runtime"
	"testing"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
)

// eachClient runs a benchmark on a settled client of each side.
func eachClient(b *testing.B, run func(*testing.B, *ld.LDClient)) {
	url, sides := serveClients(b), comparison{}
	for _, side := range clientSides {
		client, stop := side.start(b, url, flagpipe.ModeStreaming)
		time.Sleep(side.settles)
		runtime.GC()
		sides.run(b, side.name, func(b *testing.B) { run(b, client) })
		stop()
	}
}

func evaluate(b *testing.B, client *ld.LDClient, key string) {
	if value, _ := client.StringVariation(key, device, ""); value != deviceValue {
		b.Errorf("%s is %q", key, value)
	}
}

// BenchmarkClientEvaluate is one evaluation, of each flag that a service reads in turn.
func BenchmarkClientEvaluate(b *testing.B) {
	keys := evaluatedKeys()
	eachClient(b, func(b *testing.B, client *ld.LDClient) {
		for i := 0; b.Loop(); i++ {
			evaluate(b, client, keys[i%evaluated])
		}
	})
}

// BenchmarkClientEvaluateParallel is the same on every core.
func BenchmarkClientEvaluateParallel(b *testing.B) {
	keys := evaluatedKeys()
	eachClient(b, func(b *testing.B, client *ld.LDClient) {
		b.RunParallel(func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				evaluate(b, client, keys[i%evaluated])
			}
		})
	})
}

func allFlags(b *testing.B, client *ld.LDClient) {
	require.Equal(b, deviceValue, client.AllFlagsState(device).GetValue(flagKey(usual-1)).StringValue())
}

// BenchmarkClientAllFlagsFirst reports a client's first AllFlagsState as first-ns, and
// the heap that it holds afterwards. Its ns/op includes the start, which keeps the runs
// few; its time-vs-official compares first-ns.
func BenchmarkClientAllFlagsFirst(b *testing.B) {
	url, sides := serveClients(b), comparison{}
	for _, side := range clientSides {
		b.Run("side="+side.name, func(b *testing.B) {
			var held float64
			var took time.Duration
			for b.Loop() {
				before := liveHeap()
				client, stop := side.start(b, url, flagpipe.ModeStreaming)
				runtime.GC()
				began := time.Now()
				allFlags(b, client)
				took += time.Since(began)
				held = liveHeap() - before
				stop()
			}
			b.ReportMetric(float64(took)/float64(b.N), "first-ns")
			b.ReportMetric(held, "held-B")
			sides.report(b, side.name, "time", float64(took)/float64(b.N))
			sides.report(b, side.name, "heap", held)
		})
	}
}

// BenchmarkClientAllFlagsLater is each call after the first.
func BenchmarkClientAllFlagsLater(b *testing.B) {
	eachClient(b, func(b *testing.B, client *ld.LDClient) {
		allFlags(b, client)
		for b.Loop() {
			allFlags(b, client)
		}
	})
}
