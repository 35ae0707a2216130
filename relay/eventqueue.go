package relay

import (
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
	closed  bool
}

func newEventQueue() *eventQueue {
	q := &eventQueue{pending: map[chan struct{}]struct{}{}}
	q.ctx, q.cancel = context.WithCancelCause(context.Background())
	return q
}

// add reads the body of p, and calls forward in the background.
func (q *eventQueue) add(p post, body io.Reader, forward func(context.Context, post)) (err error) {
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
	go func() {
		forward(q.ctx, p)
		room.release()
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.pending, done)
		close(done)
	}()
	return nil
}

// flush waits for the posts that are queued now, within ctx and flushTimeout.
func (q *eventQueue) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	q.mu.Lock()
	pending := slices.Collect(maps.Keys(q.pending))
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
	queue *eventQueue
	body  io.Reader
	bytes int64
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
	if r.queue.bytes+int64(n) > maxQueuedBytes {
		return errQueueFull
	}
	r.queue.bytes += int64(n)
	r.bytes += int64(n)
	return nil
}

func (r *reservation) release() {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	r.queue.bytes -= r.bytes
}
