// Package soak runs a fleet of pipelines for minutes, over real loopback sockets,
// against a server whose flags keep changing while it and the network fail. It
// has only a test, which is skipped unless it is told how long the faults last:
//
//	go test ./internal/rig/soak -v -soak=3m
//
// No pipeline may show a torn change set, all must end on their primary with the
// server's data, and goroutines, descriptors and heap must return to their
// baseline. Converging and settling take about two minutes more.
package soak
