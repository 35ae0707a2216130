package natsfeed_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/examples/fleet/internal/broker"
	"github.com/flagpipe/flagpipe/examples/fleet/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestEveryNameWorksAtThisPath(t *testing.T) {
	b, err := broker.Start(&server.Options{StoreDir: t.TempDir()})
	require.NoError(t, err)
	defer b.Stop()
	quiet := slog.New(slog.DiscardHandler)
	feed := natsfeed.Config{URL: b.URL(), Heartbeat: 20 * time.Millisecond, DeadAfter: time.Minute, Logger: quiet}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var group errgroup.Group
	defer func() { cancel(); assert.NoError(t, group.Wait()) }()
	run := func(source pipeline.Source) *flagpipe.Composite {
		c, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{source}, Logger: quiet})
		require.NoError(t, err)
		group.Go(func() error { return c.Run(ctx) })
		return c
	}
	upstream := run(pipelinetest.NewScript("upstream", pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: []pipeline.Change{pipeline.Put(pipeline.KindFlag, "a", 1, []byte("{}"))},
	}})))
	first := make(chan error, 1)
	go func() { first <- natsfeed.Publish(ctx, feed, upstream) }()

	source, err := natsfeed.NewSource(feed)
	require.NoError(t, err)
	follower := run(source)
	require.NoError(t, follower.WaitReady(ctx))
	assert.Equal(t, 1, follower.Snapshot().Len())

	group.Go(func() error { return natsfeed.Publish(ctx, feed, upstream) })
	require.ErrorIs(t, <-first, natsfeed.ErrReplaced)
}
