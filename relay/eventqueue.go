package relay

import (
	"container/list"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// maxQueuedBytes covers the posts that are being read, waiting, or being sent.
	maxQueuedBytes = 32 << 20
	// postOverhead is about what a post's goroutine and bookkeeping take.
	postOverhead = 4 << 10
	// flushTimeout is how long a relay that is stopping waits for the events host.
	flushTimeout = 5 * time.Second
)

var (
	errQueueFull = errors.New("the queue is full: the events host is slow or down")
	errStopped   = errors.New("the relay has stopped")
)

// An eventQueue holds the posts that have been answered and not yet forwarded.
// Each has a goroutine, so the queue works before Run too.
type eventQueue struct {
	ctx    context.Context // ends when the queue gives up on its posts
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	bytes   int64
	pending map[chan struct{}]struct{} // a channel for each post, closed when it is done
	failing list.List                  // of the *reservation of each post that has failed, oldest first
	hurry   chan struct{}              // closed, and replaced, to have the failing posts try again now
	closed  bool
}

func newEventQueue() *eventQueue {
	q := &eventQueue{pending: map[chan struct{}]struct{}{}, hurry: make(chan struct{})}
	q.ctx, q.cancel = context.WithCancelCause(context.Background())
	return q
}

// add reads the body of p, and calls forward in the background.
func (q *eventQueue) add(p post, body io.Reader, forward func(context.Context, post, *reservation)) (err error) {
	room := &reservation{queue: q, body: body}
	defer func() {
		if err != nil {
			room.release()
		}
	}()
	if err := room.grow(postOverhead + p.headSize()); err != nil {
		return err
	}
	if p.body, err = io.ReadAll(room); err != nil {
		return err
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return errStopped
	}
	done := make(chan struct{})
	q.pending[done] = struct{}{}
	var ctx context.Context
	ctx, room.giveUp = context.WithCancelCause(q.ctx)
	go func() {
		forward(ctx, p, room)
		room.giveUp(nil)
		room.release()
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.pending, done)
		close(done)
	}()
	return nil
}

// flush has the posts that are queued now sent without delay, and waits for them, within ctx and flushTimeout.
func (q *eventQueue) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	q.mu.Lock()
	pending := slices.Collect(maps.Keys(q.pending))
	close(q.hurry)
	q.hurry = make(chan struct{})
	q.mu.Unlock()
	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
			return
		}
	}
}

// close refuses new posts, flushes the others, and gives up on any that are left.
func (q *eventQueue) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.flush(context.Background())
	q.cancel(errStopped)
	q.flush(context.Background()) // so that they have been counted
}

func (q *eventQueue) size() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes
}

// A reservation is one post's room in the queue. It grows as the body is read
// through it, so a client that only announces a large post takes no room.
type reservation struct {
	queue   *eventQueue
	body    io.Reader
	bytes   int64
	giveUp  context.CancelCauseFunc
	failing *list.Element // or nil
}

func (r *reservation) Read(b []byte) (int, error) {
	n, err := r.body.Read(b)
	if err := r.grow(n); err != nil {
		return 0, err
	}
	return n, err
}

func (r *reservation) grow(n int) error {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	for r.queue.bytes+int64(n) > maxQueuedBytes {
		if r.queue.failing.Len() == 0 {
			return errQueueFull
		}
		// Otherwise posts that always fail would fill the queue, and keep out all others.
		oldest := r.queue.failing.Front().Value.(*reservation)
		oldest.giveUp(errQueueFull)
		oldest.releaseLocked()
	}
	r.queue.bytes += int64(n)
	r.bytes += int64(n)
	return nil
}

// waitToRetry lets a newer post take the room from now on. It fails once one has, or the relay has stopped.
func (r *reservation) waitToRetry(ctx context.Context, wait time.Duration) error {
	r.queue.mu.Lock()
	if r.failing == nil && ctx.Err() == nil {
		r.failing = r.queue.failing.PushBack(r)
	}
	hurry := r.queue.hurry
	r.queue.mu.Unlock()
	select {
	case <-time.After(wait):
	case <-hurry:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (r *reservation) release() {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	r.releaseLocked()
}

func (r *reservation) releaseLocked() {
	if r.failing != nil {
		r.queue.failing.Remove(r.failing)
	}
	r.queue.bytes -= r.bytes
	r.bytes, r.failing = 0, nil
}
