//go:build race

package fleettest

import "runtime"

// In Go 1.26 a bubble's timers share one context of the race detector, which
// crashes if two threads run timers at once. Ties make that likely here. The
// detector needs no parallelism to find a race.
func init() { runtime.GOMAXPROCS(1) }
