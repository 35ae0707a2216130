package flagpipe

import (
	"sync"
	"unsafe"
	"weak"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// This file bounds what watchers cost in memory.

const (
	bytesPerItem    = 160 // beside its key and object: its place in a snapshot and in an update
	minBacklogLimit = 4 << 20
)

// A backlog measures, in bytes, what a watcher that is not read would keep alive.
type backlog struct {
	total    int64 // of every change so far
	lastFull int64
}

func weigh(changes []pipeline.Change) (bytes int64) {
	for i := range changes {
		bytes += int64(bytesPerItem + len(changes[i].Key) + len(changes[i].Object))
	}
	return bytes
}

func (b *backlog) add(changes []pipeline.Change) { b.total += weigh(changes) }

// limit has room for one full load and ordinary changes, and not for two loads.
func (b *backlog) limit() int64 { return max(b.lastFull+b.lastFull/2, minBacklogLimit) }

// A sharedList is the list of a snapshot's every item. It is made once for all
// watchers, and lasts only while one of them has it.
type sharedList struct {
	mu       sync.Mutex
	snapshot weak.Pointer[store.Snapshot]
	first    weak.Pointer[pipeline.Change]
}

func (l *sharedList) of(s *store.Snapshot) []pipeline.Change {
	if s.Len() == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.first.Value()
	if first == nil || l.snapshot.Value() != s {
		first = &s.Diff(nil)[0]
		l.snapshot, l.first = weak.Make(s), weak.Make(first)
	}
	return unsafe.Slice(first, s.Len()) //nolint:gosec // a slice cannot be held weakly, and Diff(nil) has Len items
}
