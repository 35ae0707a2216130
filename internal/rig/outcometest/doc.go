// Package outcometest checks what users rely on, and knows none of the rules that
// are meant to give it. It has only tests.
//
// The preset runs, with its real HTTP sources, against an in-memory server in fake
// time. Each seed makes a config and a schedule of faults, and fixes the loop's
// jitter. To try more, or to replay one:
//
//	go test ./internal/rig/outcometest -schedules=100000 -timeout=2h -v
//	go test ./internal/rig/outcometest -first-seed=1234 -schedules=1 -v
package outcometest
