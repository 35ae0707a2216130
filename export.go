package flagpipe

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/store"
)

// Export keeps a copy of the flags, as in a bucket. It calls write with the latest data that
// a server has confirmed, without overrides: at once, and then whenever that has changed or
// been confirmed again. The parameter every is the least time between two calls.
// write should use [store.Snapshot.MayReplace] if others write the same copy.
//
// If write fails, that is logged and it is called again, after a wait that doubles up to a
// minute. A slow write delays no flag. Export returns when ctx ends, or once Run has ended
// and write has had the last data.
func (c *Composite) Export(ctx context.Context, every time.Duration, write func(context.Context, *store.Snapshot) error) {
	retries := backoff.NewExponentialBackOff(backoff.WithInitialInterval(time.Second), backoff.WithMultiplier(2), backoff.WithMaxElapsedTime(0))
	var limit loglimit.Limiter
	var written *store.Snapshot
	isNew := func(p *published) bool { return !p.status.ConfirmedAt.IsZero() && p.data.WithoutOverrides() != written }

	for last := false; ; {
		now := c.loop.hub.Await(ctx, isNew)
		if ctx.Err() != nil || !isNew(now) {
			return
		}
		wait, data := every, now.data.WithoutOverrides()
		if err := write(ctx, data); err == nil {
			written = data
			retries.Reset()
		} else if ctx.Err() == nil {
			wait = max(wait, retries.NextBackOff())
			limit.Log(c.loop.cfg.Logger, slog.LevelWarn, "copy not written", slog.Any("error", c.loop.clean(err)))
		}
		if last {
			return
		}
		select {
		case <-time.After(wait):
		case <-c.loop.hub.Closed():
			last = true
		case <-ctx.Done():
		}
	}
}
