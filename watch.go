package flagpipe

import (
	"context"
	"sync"
	"time"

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
	// [store.Snapshot.Diff]. In the first Update they are every item. Watchers may
	// share the list, so copy it before you sort or change it.
	Changes []pipeline.Change
	// Events are those since the watcher's previous Update, oldest first, other
	// than [EventChanges].
	Events []Event
}

// Watch returns a channel that gives the present at once, and then an Update
// whenever the data, the selector or the status changes, ConfirmedAt and Counts
// aside. It closes after Run's last update, or when ctx ends.
//
// A watcher fewer than 32 updates behind sees each one, unless together they
// replace well over all the data. A slower one gets them merged, ending on the
// latest, and delays nothing else. One that stops reading must end ctx, to free
// what is held for it.
func (c *Composite) Watch(ctx context.Context) <-chan Update {
	w := &watcher{publisher: c.publisher, out: make(chan Update, maxLag), wake: make(chan struct{}, 1)}
	c.publisher.subscribe(w)
	go func() {
		defer close(w.out)
		defer c.publisher.unsubscribe(w)
		w.run(ctx)
	}()
	return w.out
}

// A watcher's goroutine does the diffing and the waiting, so the loop only ever
// appends a pointer to its queue.
type watcher struct {
	publisher *publisher
	out       chan Update
	wake      chan struct{}

	// As of the last update sent. Only run's goroutine touches these.
	sent            *store.Snapshot
	sentTransitions int

	mu    sync.Mutex
	queue []*published
	// popped has the backlog's total at each of the last updates taken from the queue.
	popped [maxLag + 1]int64
	pops   int
}

func (w *watcher) push(p *published) {
	w.mu.Lock()
	switch {
	case w.tooHeavy(p):
		clear(w.queue)
		w.queue = append(w.queue[:0], p)
	case len(w.queue) > maxLag:
		w.queue[len(w.queue)-1] = p
	default:
		w.queue = append(w.queue, p)
	}
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// tooHeavy reports whether the updates from the oldest unread one up to p would
// keep too much replaced data in memory.
func (w *watcher) tooHeavy(p *published) bool {
	if w.pops == 0 {
		return false
	}
	oldest := max(w.pops-1-len(w.out), 0) // one may be on its way into out
	return p.backlog.total-w.popped[oldest%len(w.popped)] > p.backlog.limit()
}

// pop returns the next one to send, or nil. A reader that is far behind skips to
// the latest, and one with a heavy backlog must read that first, unless forced.
func (w *watcher) pop(force bool) (next *published, held bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		return nil, false
	}
	i := 0
	if len(w.out) == cap(w.out) {
		i = len(w.queue) - 1
	}
	next = w.queue[i]
	if !force && len(w.out) > 0 && w.tooHeavy(next) {
		return nil, true
	}
	rest := copy(w.queue, w.queue[i+1:])
	clear(w.queue[rest:])
	w.queue = w.queue[:rest]
	w.popped[w.pops%len(w.popped)] = next.backlog.total
	w.pops++
	return next, false
}

func (w *watcher) run(ctx context.Context) {
	// A channel does not tell its sender of a read, so a held update is tried again.
	var retry <-chan time.Time
	var retryAfter time.Duration
	for last := false; !last; {
		select {
		case <-ctx.Done():
			return
		case <-w.publisher.closed:
			last = true
		case <-w.wake:
		case <-retry:
		}
		next, held := w.pop(last)
		for ; next != nil; next, held = w.pop(last) {
			if !w.send(ctx, next) {
				return
			}
			retryAfter = 0
		}
		retry = nil
		if held {
			retryAfter = min(2*retryAfter+time.Millisecond, 100*time.Millisecond)
			retry = time.After(retryAfter)
		}
	}
}

func (w *watcher) send(ctx context.Context, p *published) bool {
	update := Update{
		Status: p.status.clone(), Snapshot: p.data,
		Events: w.publisher.history.transitionsBetween(w.sentTransitions, p.transitions),
	}
	if w.sent == nil || w.sent.Len() == 0 {
		update.Changes = w.publisher.everyItem.of(p.data)
	} else {
		update.Changes = p.data.Diff(w.sent)
	}
	w.sent, w.sentTransitions = p.data, p.transitions
	select {
	case w.out <- update:
		return true
	case <-ctx.Done():
		return false
	}
}
