package ldsdk

import "github.com/flagpipe/flagpipe/ldsdk/internal/backlog"

// minItemsBehind keeps a small store's ordinary changes from being merged.
const minItemsBehind = 1000

// A stateQueue is a backlog that also drops its states when they hold too much memory.
type stateQueue struct {
	states backlog.Backlog[state]
	behind int // the items changed since states was last empty
}

func newStateQueue() *stateQueue { return &stateQueue{states: backlog.New[state]()} }

// add sends a state in which that many items have changed.
func (q *stateQueue) add(now state, changed int) {
	q.behind += changed
	if len(q.states) == 0 || q.behind > max(now.data.Len(), minItemsBehind) {
		q.states.Clear()
		q.behind = 0
	}
	q.states.Add(now)
}
