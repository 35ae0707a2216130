// Package bench measures flagpipe beside the official LaunchDarkly Go SDK, in
// one run and on the same bytes. It has only benchmarks:
//
//	go test -bench . ./bench
//
// A comparison has the sub-benchmarks side=official and side=flagpipe. The second
// reports time-vs-official and, for a whole client, heap-vs-official: its figure
// divided by the official SDK's, so 0.25 means a quarter. The names also suit
// benchstat's -col /side.
//
// docs/performance.md has the method and the figures.
package bench
