// Package modeltest searches for an order of events that breaks the loop. It
// has only tests, and they use only the public API.
//
// Each schedule is a config, a script for every attempt, an operator's commands
// and overrides, some watchers and perhaps a stop. It is played in fake time against a real Composite, and what
// can be seen from outside is recorded as a trace. The trace must then be one
// that a small model of the documented behaviour could have produced.
//
// The schedules are the same on every run. To try more, or others:
//
//	go test ./internal/rig/modeltest -rapid.checks=100000 -timeout=1h
//	go test ./internal/rig/modeltest -rapid.seed=7
//
// A schedule also seeds the loop's jitter. The winner of a race between goroutines
// is not seeded, so a failure prints its trace.
package modeltest
