package watch

import "github.com/flagpipe/flagpipe/pipeline"

const (
	bytesPerItem    = 160 // beside its key and object: its place in a snapshot and in an update
	minBacklogLimit = 4 << 20
)

// A Backlog measures, in bytes, what a watcher that is not read would keep alive.
type Backlog struct {
	total    int64 // of every change so far
	lastFull int64
}

func weigh(changes []pipeline.Change) (bytes int64) {
	for i := range changes {
		bytes += int64(bytesPerItem + len(changes[i].Key) + len(changes[i].Object))
	}
	return bytes
}

// Add counts the items that changed.
func (b *Backlog) Add(changes []pipeline.Change) { b.total += weigh(changes) }

// SetFull gives the size of the data, from its latest full transfer.
func (b *Backlog) SetFull(changes []pipeline.Change) { b.lastFull = weigh(changes) }

// limit has room for one full load and ordinary changes, and not for two loads.
func (b *Backlog) limit() int64 { return max(b.lastFull+b.lastFull/2, minBacklogLimit) }
