// Package bench measures flagpipe beside the official LaunchDarkly Go SDK, in
// one run and on the same flags:
//
//	go test -bench . ./bench
//	FLAGPIPE_BENCH_DUMP=$PWD/flags.json go test -bench /workload=dump ./bench
//
// The second command runs on a file from `flagpipe dump`. A benchmark with no
// workload in its name always uses flags like those of rules.
//
// A comparison has the sub-benchmarks side=official, which is the SDK on FDv2, and
// side=flagpipe. A whole client also has side=sdk-default, which streams FDv1. flagpipe
// reports its figure divided by each baseline's, as in time-vs-official and
// heap-vs-sdk-default, so 0.25 means a quarter. The names also suit benchstat's -col /side.
//
// docs/performance.md has the method and the figures.
package bench
