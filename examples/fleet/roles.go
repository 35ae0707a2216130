package main

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
)

// This file is what the two kinds of process in a real fleet would run.

// runPublisher holds the fleet's one upstream connection.
func runPublisher(ctx context.Context, upstream flagpipe.Options, feed natsfeed.Config) error {
	upstream.FDv1 = flagpipe.FDv1Stream // so that a fallback does not slow the whole fleet to a poll
	cfg, err := flagpipe.LaunchDarkly(upstream)
	if err != nil {
		return err
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return flags.Run(ctx) })
	group.Go(func() error { return natsfeed.Publish(ctx, feed, flags) })
	return group.Wait()
}

// newFollower returns a service's pipeline: NATS first, then the upstream's polling.
func newFollower(upstream flagpipe.Options, feed natsfeed.Config) (*flagpipe.Composite, error) {
	source, err := natsfeed.NewSource(feed)
	if err != nil {
		return nil, err
	}
	upstream.Mode = flagpipe.ModePolling // which has no initializer, so a start costs the upstream nothing
	cfg, err := flagpipe.LaunchDarkly(upstream)
	if err != nil {
		return nil, err
	}
	cfg.Synchronizers = append([]pipeline.Source{source}, cfg.Synchronizers...)

	// Hurried, for the demo. A service would allow some 30 s, and keep the other defaults.
	cfg.FailoverAfter, cfg.StartTimeout, cfg.ReturnAfter = time.Second, 3*time.Second, 6*time.Second
	cfg.Logger = slog.New(slog.DiscardHandler) // the demo prints the statuses instead
	return flagpipe.New(cfg)
}
