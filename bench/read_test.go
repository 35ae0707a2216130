package bench

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// BenchmarkGet reads 10,000 flags in a shuffled order.
func BenchmarkGet(b *testing.B) {
	keys := make([]string, usual)
	for n, i := range rand.New(rand.NewPCG(1, 1)).Perm(usual) {
		keys[n] = flagKey(i)
	}
	run := func(b *testing.B, get func(key string) (pipeline.Item, bool)) {
		for i := 0; b.Loop(); i++ {
			if item, found := get(keys[i%usual]); !found || item.Version == 0 {
				b.Fatalf("%s is missing", keys[i%usual])
			}
		}
	}

	b.Run("store=map", func(b *testing.B) {
		plain := map[string]pipeline.Item{}
		for _, c := range fullSet(usual).Changes {
			plain[c.Key] = c.Item
		}
		run(b, func(key string) (pipeline.Item, bool) {
			item, found := plain[key]
			return item, found
		})
	})
	for _, writer := range []struct {
		name  string
		pause time.Duration
	}{{"idle", time.Hour}, {"paced", time.Millisecond}, {"flat-out", 0}} {
		b.Run("store=snapshot/writer="+writer.name, func(b *testing.B) {
			r, feed := loadFed(b, usual)
			var writing sync.WaitGroup
			writing.Go(func() { keepWriting(r, feed, writer.pause) })
			run(b, func(key string) (pipeline.Item, bool) { return r.Snapshot().Get(pipeline.KindFlag, key) })
			b.ReportMetric(float64(r.Status().Counts.ChangeSets-1)/b.Elapsed().Seconds(), "writes/s")
			r.stop()
			writing.Wait()
		})
	}
}

func keepWriting(r running, feed chan<- pipeline.Result, pause time.Duration) {
	changes := alternating()
	for i := 0; ; i++ {
		if pause > 0 {
			select {
			case <-time.After(pause):
			case <-r.ctx.Done():
			}
		}
		if pipeline.Send(r.ctx, feed, changes[i%len(changes)]) != nil {
			return
		}
	}
}

// BenchmarkHeapHeld reports the heap that a pipeline holds, as a multiple of its
// flags' bytes. The second figure would show a buffer that survivors keep alive.
func BenchmarkHeapHeld(b *testing.B) {
	for _, n := range []int{usual, large} {
		b.Run(fmt.Sprintf("flags=%d", n), func(b *testing.B) {
			var replaced []int
			for i := range n {
				if i%100 != 0 {
					replaced = append(replaced, i)
				}
			}
			w := rules.withFlags(n)
			churn, last := w.oneFlagChanges(replaced)
			s := serve(b, w.stream())
			for b.Loop() {
				before := liveHeap()
				r := load(b, s.streaming(b), w)
				loaded := liveHeap() - before
				b.ReportMetric(loaded, "held-B")
				b.ReportMetric(loaded/r.flagBytes(), "x-after-load")
				s.more <- churn
				r.awaitVersion(b, last)
				w.requireItem(b, r.Snapshot(), n-1, last)
				b.ReportMetric((liveHeap()-before)/r.flagBytes(), "x-after-churn")
				b.ReportMetric(r.flagBytes()/float64(n), "B/flag")
				r.stop()
			}
			runtime.KeepAlive(churn)
		})
	}
}

func (r running) flagBytes() (total float64) {
	for item := range r.Snapshot().All() {
		total += float64(len(item.Object))
	}
	return total
}
