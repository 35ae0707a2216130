// Package fleettest checks that flags never go backwards in a fleet, and knows none of
// the rules that are meant to give that. It has only tests.
//
// Real relays, peers and SDKs run on an in-memory network in fake time. Each seed makes
// a fleet and a schedule of faults. To try more, or to replay one:
//
//	TMPDIR=/dev/shm go test ./cmd/flagpipe/internal/fleettest -schedules=100000 -timeout=1h
//	go test ./cmd/flagpipe/internal/fleettest -first-seed=1234 -schedules=1 -v
package fleettest
