// Package parallel spreads the parsing of many items over every core.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls do for each index below n. A small n starts no goroutine.
func Each(n int, do func(i int)) {
	const batch = 64
	if n <= batch {
		for i := range n {
			do(i)
		}
		return
	}
	var taken atomic.Int64
	work := func() {
		for {
			end := int(taken.Add(batch))
			for i := end - batch; i < min(end, n); i++ {
				do(i)
			}
			if end >= n {
				return
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, n/batch) {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}
