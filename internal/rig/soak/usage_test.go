package soak

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

// usage is what the whole process holds: pipelines, proxies and server.
type usage struct {
	goroutines, descriptors int
	heap                    uint64
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %.1f MiB of heap", u.goroutines, u.descriptors, float64(u.heap)/mib)
}

func (u usage) plus(v usage) usage {
	return usage{u.goroutines + v.goroutines, u.descriptors + v.descriptors, u.heap + v.heap}
}

func (u usage) within(limit usage) bool {
	return u.goroutines <= limit.goroutines && u.descriptors <= limit.descriptors && u.heap <= limit.heap
}

func measure(t *testing.T) usage {
	// Descriptors first: a collection would close any that had merely been dropped.
	open, err := os.ReadDir("/dev/fd")
	require.NoError(t, err)
	u := usage{goroutines: runtime.NumGoroutine(), descriptors: len(open)}
	runtime.GC()
	runtime.GC() // the second empties the sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	u.heap = stats.HeapAlloc
	return u
}

// awaitReleased waits for goroutines and descriptors: long enough for a stalled
// proxy to let go, but not for a ping to reap a connection that leaked.
func awaitReleased(t *testing.T, limit usage) {
	t.Helper()
	limit.heap = math.MaxUint64
	await(t, limit, 3*idleTimeout)
}

// awaitFreed waits for the heap too. That takes longer, since net/http keeps the
// buffers of a closed HTTP/2 connection until its next ping is due.
func awaitFreed(t *testing.T, limit usage) usage {
	t.Helper()
	return await(t, limit, 45*time.Second)
}

func await(t *testing.T, limit usage, patience time.Duration) usage {
	t.Helper()
	u := measure(t)
	for deadline := time.Now().Add(patience); !u.within(limit); u = measure(t) {
		require.True(t, time.Now().Before(deadline), "a leak: after %v the process still holds %v", patience, u)
		time.Sleep(time.Second)
	}
	return u
}
