package relay

import (
	"context"
	"time"
)

// Drain refuses new streams for good, and ends the open ones at even intervals,
// so that their clients do not all move to another replica at once. Polls and
// events are still served. It takes the whole period, which gives a balancer time
// to notice, and up to five seconds more to flush the queued events. If ctx ends
// first, it ends the remaining streams at once and returns.
func (h *Handler) Drain(ctx context.Context, period time.Duration) {
	began, streams := time.Now(), h.streams.close()
	waitUntil := func(elapsed time.Duration) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(began.Add(elapsed))):
		}
	}
	for i, s := range streams {
		waitUntil(period / time.Duration(len(streams)+1) * time.Duration(i+1))
		s.end()
	}
	waitUntil(period)
	h.eventQueue.flush(ctx)
}
