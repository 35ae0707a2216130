// Package bench measures flagpipe beside the official LaunchDarkly Go SDK, in
// one run and on the same bytes. It has only benchmarks:
//
//	go test -bench . -benchtime 300ms -benchmem ./bench
//
// Sub-benchmarks are named side=official and side=flagpipe, for benchstat's
// -col /side. docs/performance.md has the method and the figures.
package bench
