package ldsdk

import (
	"context"
	"errors"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
)

// A synchronizer runs the Composite for as long as the SDK wants it.
type synchronizer struct {
	composite *flagpipe.Composite
	follower  *follower
	stop      context.CancelFunc
	group     errgroup.Group
}

func (s *synchronizer) Build(subsystems.ClientContext) (subsystems.DataSynchronizer, error) {
	return s, nil
}

func (s *synchronizer) Name() string { return "flagpipe" }

// Fetch is in the SDK's interface for its initializers, and this is never one.
func (s *synchronizer) Fetch(subsystems.DataSelector, context.Context) (*subsystems.Basis, bool, error) { //nolint:revive // the SDK's order of arguments
	return nil, false, errors.ErrUnsupported
}

// Sync never closes its channel: the SDK would rebuild the synchronizer in a tight loop.
func (s *synchronizer) Sync(subsystems.DataSelector) <-chan subsystems.DataSynchronizerResult {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	results := make(chan subsystems.DataSynchronizerResult)
	updates := s.composite.Watch(ctx)
	s.group.Go(func() error { return s.composite.Run(ctx) })
	s.group.Go(func() error {
		for update := range updates {
			if ctx.Err() != nil {
				continue // nobody is left to parse it for
			}
			for _, result := range s.follower.follow(update) {
				select {
				case results <- result:
				case <-ctx.Done():
				}
			}
		}
		return nil
	})
	return results
}

func (s *synchronizer) Close() error {
	if s.stop != nil {
		s.stop()
	}
	if err := s.group.Wait(); !errors.Is(err, flagpipe.ErrExhausted) { // the SDK has that one in its status
		return err
	}
	return nil
}
