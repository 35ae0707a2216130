package flagpipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// testEnvironment is flagtest.EnvironmentID. An import would put that server in every service.
const testEnvironment = "flagtest"

var errStopped = errors.New("stopped")

// A command runs on the loop, so that the loop stays the one writer.
type command func()

// do runs cmd on the loop, and returns once its effect is published.
func (c *Composite) do(ctx context.Context, cmd command) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan struct{})
	select {
	case c.loop.commands <- func() { defer close(done); cmd(); c.loop.publish() }:
		<-done
		return nil
	case <-c.loop.hub.Closed():
		return errStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Refresh returns once a source has vouched for the data by a request made after
// the call. It is for a runtime that thaws, a key that has changed, and tests.
//
// It reconnects a healthy stream, skips a poll's interval and the current backoff,
// and tries retired sources again. It obeys a server's Retry-After and a fallback.
// Calls are merged, cause at most one request a second, and cancel neither a
// transfer that is making progress nor an earlier call's request. A healthy server
// of package flagtest is asked again at once, so that a test need not wait.
//
// It waits through passing faults, so give ctx a deadline. It fails sooner if every
// source refuses outside a fallback, or Run ends, and its error then also wraps the last
// source error. It fails with [Status.KeyError] if only the former SDK key still works.
func (c *Composite) Refresh(ctx context.Context) error {
	var ticket int
	err := c.do(ctx, func() { ticket = c.loop.refresh() })
	now := c.loop.hub.Latest()
	if err == nil {
		now = c.loop.hub.Await(ctx, func(p *published) bool { return p.vouched > ticket || p.refused > ticket })
		switch {
		case now.vouched > ticket && now.status.KeyError == nil:
			return nil
		case now.vouched > ticket:
			return fmt.Errorf("flagpipe: refreshed with the former SDK key: %w", now.status.KeyError)
		case now.refused > ticket:
			err = errors.New("there is no source left to ask")
		default:
			err = cmp.Or(ctx.Err(), errStopped)
		}
	}
	if last := now.status.LastError; last != nil {
		return fmt.Errorf("flagpipe: not refreshed: %w; last error: %w", err, last)
	}
	return fmt.Errorf("flagpipe: not refreshed: %w", err)
}

func (l *loop) refresh() (ticket int) {
	if l.overrides.failure != nil {
		l.overrides.source.Refresh(time.Now())
	}
	// A relay passes the environment on too, but its data is a copy.
	if held := l.data.Data.Provenance(); held.Environment == testEnvironment && held.Trust == pipeline.Firsthand {
		l.sources.SkipRefreshGap()
	}
	return l.sources.Refresh(time.Now())
}

// FallBack acts as a directive with this TTL would, so that a team can drill a
// fallback. As with the server's, a TTL that is not above zero and at most an hour
// becomes 30 to 60 minutes, and during a fallback it replaces the one that runs.
//
// It returns once the status shows the fallback. It fails if there is no
// synchronizer to fall back from, or if Run has ended.
func (c *Composite) FallBack(ctx context.Context, ttl time.Duration) error {
	var refusal error
	err := c.do(ctx, func() {
		refusal = c.loop.sources.FallBack(time.Now(), ttlOf(&pipeline.Directive{TTL: ttl}, c.loop.random))
	})
	if err := errors.Join(err, refusal); err != nil {
		return fmt.Errorf("flagpipe: no fallback: %w", err)
	}
	return nil
}
