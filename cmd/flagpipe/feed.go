package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
)

// errDone ends follow without an error.
var errDone = errors.New("done")

// A feed is a pipeline and the keys that it runs on.
type feed struct {
	composite *flagpipe.Composite
	keys      *keyring
	logger    *slog.Logger

	hasOverrides bool
	newKey       chan struct{}
}

func newFeed(cfg flagpipe.Config, keys *keyring) (*feed, error) {
	composite, err := flagpipe.New(cfg)
	if err != nil {
		return nil, err
	}
	return &feed{composite: composite, keys: keys, logger: cfg.Logger, hasOverrides: cfg.Overrides != nil, newKey: make(chan struct{}, 1)}, nil
}

// run runs the pipeline and follows the key file, and returns what
// [flagpipe.Composite.Run] does. It calls keysChanged after each change of keys.
func (f *feed) run(ctx context.Context, keysChanged func(upstreamToo bool)) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	helpers.Go(func() { f.keys.follow(ctx, f.logger, keysChanged) })
	helpers.Go(func() {
		for {
			select {
			case <-f.newKey:
				helpers.Go(func() { f.refresh(ctx) })
			case <-ctx.Done():
				return
			}
		}
	})
	return f.composite.Run(ctx)
}

// tryNewKey has the pipeline ask for the key and try it at once. It does not block.
func (f *feed) tryNewKey() {
	select {
	case f.newKey <- struct{}{}:
	default:
	}
}

// refresh logs a failure only for debugging, since the pipeline warns of it too.
func (f *feed) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := f.composite.Refresh(ctx); err != nil {
		f.logger.Debug("no data yet with the new key", "error", err)
	}
}

// follow runs the feed and gives each update to handle, until ctx ends or handle
// returns an error. After ctx ends, handle still gets the last updates.
func (f *feed) follow(ctx context.Context, handle func(flagpipe.Update) error) error {
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	updates := f.composite.Watch(watching)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_ = f.run(ctx, func(upstreamToo bool) { // its one error also comes to handle, in the status
			if upstreamToo {
				f.tryNewKey()
			}
		})
		return nil
	})
	group.Go(func() error {
		for u := range updates {
			if err := handle(u); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); !errors.Is(err, errDone) {
		return err
	}
	return nil
}

// exhaustion returns one cause if no source is left. The pipeline's own error
// lists every source's, and after a wrong key they all say the same.
func exhaustion(status flagpipe.Status) error {
	if !errors.Is(status.LastError, flagpipe.ErrExhausted) {
		return nil
	}
	for _, source := range slices.Backward(status.Sources) {
		if source.LastError != nil && source.Role != monitor.Backup {
			return source.LastError
		}
	}
	return status.LastError
}
