package relay

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/flagpipe/flagpipe/pipeline"
)

// The mean wait before a post is retried doubles from the first of these to the second.
const (
	retryEventsAfter  = time.Second
	longestEventsWait = 30 * time.Second
)

// forwardEvents sends a post upstream until it is taken, refused for good, or loses its room.
func (h *Handler) forwardEvents(ctx context.Context, p post, room *reservation) {
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(retryEventsAfter), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longestEventsWait), backoff.WithMaxElapsedTime(0))
	for {
		err := h.tryKeys(ctx, p)
		switch {
		case err == nil:
			return
		case pipeline.IsTerminal(err):
			h.counters.eventFailures.Add(1)
			h.dropEvents(err)
			return
		case !p.isRetry && ctx.Err() == nil:
			h.log(slog.LevelWarn, "events delayed; they are retried while the queue has room", slog.String("error", err.Error()))
		}
		p.isRetry = true
		if err := room.waitToRetry(ctx, waits.NextBackOff()); err != nil {
			h.dropEvents(err)
			return
		}
	}
}

// tryKeys is one attempt. The first SDK key may be new and mistyped, so the key with
// which the pipeline gets its flags stands in for it.
func (h *Handler) tryKeys(ctx context.Context, p post) error {
	key := h.keys.Load().given[0]
	working, refusal := h.composite.Keyring().Working()
	if refusal != nil {
		key = working
	}
	code, err := h.eventsHost.send(ctx, p, key)
	if working != "" && key != working && (code == http.StatusUnauthorized || code == http.StatusForbidden) {
		code, err = h.eventsHost.send(ctx, p, working)
	}
	if err != nil || code/100 == 2 {
		return err
	}
	err = fmt.Errorf("the upstream answered %d %s", code, http.StatusText(code))
	if code/100 == 5 || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests {
		return err
	}
	return pipeline.Terminal(err)
}
