package relay

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// retryEventsAfter is the mean wait before a post's one retry.
const retryEventsAfter = time.Second

// forwardEvents sends a post upstream, and counts it as dropped if that fails.
func (h *Handler) forwardEvents(ctx context.Context, p post) {
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(retryEventsAfter), backoff.WithMaxElapsedTime(0))
	err := backoff.Retry(func() error {
		err := h.tryKeys(ctx, p)
		p.isRetry = true
		return err
	}, backoff.WithContext(backoff.WithMaxRetries(waits, 1), ctx))

	switch {
	case err == nil:
	case ctx.Err() != nil:
		h.dropEvents(context.Cause(ctx))
	default:
		h.counters.eventFailures.Add(1)
		h.dropEvents(err)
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
	return backoff.Permanent(err)
}
