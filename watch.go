package flagpipe

import (
	"context"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// maxLag is how far a watcher may fall behind before its updates are merged.
const maxLag = 32

// An Update is the status and the data at one moment.
type Update struct {
	Status   Status
	Snapshot *store.Snapshot
	// Changes lead from the watcher's previous Snapshot to this one; see
	// [store.Snapshot.Diff]. In the first Update they are every item.
	Changes []pipeline.Change
	// Events are the transitions since the watcher's previous Update, oldest first.
	Events []Event
}

// Watch returns a channel that gives the present at once, and then an Update
// whenever the data, the selector or the status changes, ConfirmedAt and Counts
// aside. It closes after Run's last update, or when ctx ends.
//
// A watcher fewer than 32 updates behind sees each one. A slower one gets them
// merged, ending on the latest, and delays nothing else. One that stops reading
// must end ctx, to free what is held for it.
func (c *Composite) Watch(ctx context.Context) <-chan Update {
	w := &watcher{history: &c.publisher.history, out: make(chan Update, maxLag), wake: make(chan struct{}, 1)}
	c.publisher.subscribe(w)
	go func() {
		defer close(w.out)
		defer c.publisher.unsubscribe(w)
		w.run(ctx, c.publisher.closed)
	}()
	return w.out
}

// A watcher's goroutine does the diffing and the waiting, so the loop only ever
// appends a pointer to its queue.
type watcher struct {
	out     chan Update
	wake    chan struct{}
	history *history

	// As of the last update sent.
	sent            *store.Snapshot
	sentTransitions int

	mu    sync.Mutex
	queue []*published
}

func (w *watcher) push(m *published) {
	w.mu.Lock()
	if len(w.queue) > maxLag {
		w.queue[len(w.queue)-1] = m
	} else {
		w.queue = append(w.queue, m)
	}
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// pop returns the next one to send, or nil. A reader that is far behind skips to the latest.
func (w *watcher) pop() *published {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		return nil
	}
	i := 0
	if len(w.out) == cap(w.out) {
		i = len(w.queue) - 1
	}
	m := w.queue[i]
	rest := copy(w.queue, w.queue[i+1:])
	clear(w.queue[rest:])
	w.queue = w.queue[:rest]
	return m
}

func (w *watcher) run(ctx context.Context, last <-chan struct{}) {
	for done := false; !done; {
		select {
		case <-ctx.Done():
			return
		case <-last:
			done = true
		case <-w.wake:
		}
		for m := w.pop(); m != nil; m = w.pop() {
			events := w.history.transitionsBetween(w.sentTransitions, m.transitions)
			select {
			case w.out <- Update{Status: m.status.clone(), Snapshot: m.data, Changes: m.data.Diff(w.sent), Events: events}:
				w.sent, w.sentTransitions = m.data, m.transitions
			case <-ctx.Done():
				return
			}
		}
	}
}
