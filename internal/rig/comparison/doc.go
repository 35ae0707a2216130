// Package comparison checks the README's table of the official SDK's own data
// system beside flagpipe, by running both:
//
//	go test ./internal/rig/comparison -compare
//
// It takes 45 seconds of real time: the SDK polls every 30 at most, and leaves
// goroutines behind, which rules out testing/synctest.
package comparison
