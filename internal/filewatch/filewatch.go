// Package filewatch follows files, and reports their content once a save looks
// finished. It polls, because change notifications miss swapped links and network
// file systems.
package filewatch

import (
	"context"
	"iter"
	"time"
)

const (
	lookEvery = 250 * time.Millisecond
	// Half a file is often valid, so a save counts only after this long with no change.
	settleTime = time.Second
)

// Files are read together, and settle together.
type Files struct {
	Paths    []string
	MaxBytes int64 // for all of them
	TooLarge error // the cause to report for a file that passes MaxBytes
	// Optional makes a missing file read as nil, and not as an error.
	Optional bool
	// FirstAtOnce reports the first read however new the files are.
	FirstAtOnce bool
}

// A State is the files while they are not being saved.
type State struct {
	// Still is how long they have been unchanged.
	Still time.Duration
	// Changed means that this state differs from the last one reported. Only then
	// is Contents or Err set.
	Changed  bool
	Contents [][]byte // one for each path; nil only for a missing file
	Err      error    // an *fs.PathError
}

// Watch yields the state four times a second, except during a save, until ctx ends.
func (f Files) Watch(ctx context.Context) iter.Seq[State] {
	return func(yield func(State) bool) {
		ticker := time.NewTicker(lookEvery)
		defer ticker.Stop()

		seen := f.read()
		var stillSince time.Time
		if !f.FirstAtOnce { // the files' own times say how long they have been still
			stillSince = time.Now().Add(-min(max(time.Since(seen.modified), 0), settleTime))
		}
		var reported uint64 // a fingerprint
		for {
			if state := (State{Still: time.Since(stillSince)}); state.Still >= settleTime {
				if seen.fingerprint != reported {
					state.Changed, state.Contents, state.Err = true, seen.contents, seen.err
					reported = seen.fingerprint
				}
				if !yield(state) {
					return
				}
			}
			seen.contents = nil // they may be large

			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
			if last := seen.fingerprint; last != reported || f.mayDiffer(seen) {
				if seen = f.read(); seen.fingerprint != last {
					stillSince = time.Now()
				}
			}
		}
	}
}
