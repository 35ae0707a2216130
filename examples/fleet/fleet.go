package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/natsfeed"
)

const (
	sceneTimeout = time.Minute
	lookEvery    = 20 * time.Millisecond
)

// A fleet stands in for many processes, with a goroutine for each.
type fleet struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc // a member's failure ends the demo
	members  sync.WaitGroup
	upstream *flagtest.Server
	feed     natsfeed.Config

	killPublisher context.CancelFunc
	followers     []*flagpipe.Composite
}

func newFleet(ctx context.Context, upstream *flagtest.Server, feed natsfeed.Config) *fleet {
	ctx, cancel := context.WithCancelCause(ctx)
	return &fleet{ctx: ctx, cancel: cancel, upstream: upstream, feed: feed}
}

func (f *fleet) options() flagpipe.Options {
	return flagpipe.Options{
		SDKKey: demoKey, StreamURL: f.upstream.URL(), PollURL: f.upstream.URL(),
		PollInterval: time.Second, Logger: slog.New(slog.DiscardHandler),
	}
}

func (f *fleet) start(run func() error) {
	f.members.Go(func() {
		if err := run(); err != nil {
			f.cancel(err)
		}
	})
}

func (f *fleet) startPublisher() {
	ctx, cancel := context.WithCancel(f.ctx)
	f.killPublisher = cancel
	f.start(func() error { return runPublisher(ctx, f.options(), f.feed) })
}

// stopPublisher is as good as a crash: a publisher sends nothing when its context ends.
func (f *fleet) stopPublisher() error {
	f.killPublisher()
	return nil
}

func (f *fleet) addFollowers(n int) error {
	for range n {
		follower, err := newFollower(f.options(), f.feed)
		if err != nil {
			return err
		}
		f.followers = append(f.followers, follower)
		f.start(func() error { return follower.Run(f.ctx) })
	}
	return nil
}

func (f *fleet) stop() {
	f.cancel(nil)
	f.members.Wait()
}

// lastStream returns the route of the latest stream that the upstream was asked for.
func (f *fleet) lastStream() (route flagtest.Route) {
	for _, r := range f.upstream.Requests() {
		if r.Route == flagtest.Stream || r.Route == flagtest.FDv1Stream {
			route = r.Route
		}
	}
	return route
}

// hasSelector is all that a follower sees of a fallback: FDv1 data has none.
func hasSelector(follower *flagpipe.Composite) bool {
	return follower.Snapshot().Selector().State != ""
}

// fallBack waits for FDv1 data to reach every follower or, on a machine too slow for that, for the TTL.
func (f *fleet) fallBack() error {
	f.upstream.FallBack(fallbackTTL)
	ends := time.Now().Add(fallbackTTL)
	return f.await(func() bool { return !slices.ContainsFunc(f.followers, hasSelector) || time.Now().After(ends) })
}

func (f *fleet) awaitRecovery() error {
	onFDv1 := func(follower *flagpipe.Composite) bool { return !hasSelector(follower) }
	return f.await(func() bool { return f.lastStream() == flagtest.Stream && !slices.ContainsFunc(f.followers, onFDv1) })
}

// await polls, which is simpler than merging the watchers of a fleet that grows.
func (f *fleet) await(done func() bool) error {
	ctx, cancel := context.WithTimeoutCause(f.ctx, sceneTimeout, fmt.Errorf("it had not settled after %v", sceneTimeout))
	defer cancel()
	for !done() {
		select {
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
