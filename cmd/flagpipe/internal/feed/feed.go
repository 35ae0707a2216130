// Package feed builds and runs the pipeline of one environment, for every subcommand that needs one.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/keyfile"
	"github.com/flagpipe/flagpipe/monitor"
)

// ErrDone ends [Feed.Follow] without an error.
var ErrDone = errors.New("done")

// A Feed is a pipeline and the keys that it runs on.
type Feed struct {
	Composite *flagpipe.Composite
	Keys      *keyfile.Keys

	logger *slog.Logger
	newKey chan struct{}
}

// New returns a feed that is not yet running.
func New(cfg flagpipe.Config, keys *keyfile.Keys) (*Feed, error) {
	composite, err := flagpipe.New(cfg)
	if err != nil {
		return nil, err
	}
	return &Feed{Composite: composite, Keys: keys, logger: cfg.Logger, newKey: make(chan struct{}, 1)}, nil
}

// Run runs the pipeline and follows the key file, and returns what
// [flagpipe.Composite.Run] does. It calls keysChanged after each change of keys.
func (f *Feed) Run(ctx context.Context, keysChanged func(upstreamToo bool)) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	helpers.Go(func() { f.Keys.Follow(ctx, f.logger, keysChanged) })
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
	return f.Composite.Run(ctx)
}

// TryNewKey has the pipeline ask for the key and try it at once. It does not block.
func (f *Feed) TryNewKey() {
	select {
	case f.newKey <- struct{}{}:
	default:
	}
}

// refresh logs a failure only for debugging, since the pipeline warns of it too.
func (f *Feed) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := f.Composite.Refresh(ctx); err != nil {
		f.logger.Debug("no data yet with the new key", "error", err)
	}
}

// Follow runs the feed and gives each update to handle, until ctx ends or handle
// returns an error. After ctx ends, handle still gets the last updates.
func (f *Feed) Follow(ctx context.Context, handle func(flagpipe.Update) error) error {
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	updates := f.Composite.Watch(watching)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_ = f.Run(ctx, func(upstreamToo bool) { // its one error also comes to handle, in the status
			if upstreamToo {
				f.TryNewKey()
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
	if err := group.Wait(); !errors.Is(err, ErrDone) {
		return err
	}
	return nil
}

// Exhaustion returns one cause if no source is left. The pipeline's own error
// lists every source's, and after a wrong key they all say the same.
func Exhaustion(status flagpipe.Status) error {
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
