package brokertest

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestFollowersReportThePublishersAge(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	script := pipelinetest.NewScript("upstream", pipelinetest.Send(pipeline.Result{
		Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{put("a", 1, 0)}}, ConfirmedAt: time.Now().Add(-time.Hour),
	}))
	p := r.startPublisher(func(cfg *flagpipe.Config) { cfg.Synchronizers = []pipeline.Source{script} })
	f := r.startFollower()
	r.converge(p, "a", 1, f)
	require.GreaterOrEqual(t, time.Since(f.Status().ConfirmedAt), time.Hour)
	assert.WithinDuration(t, p.Status().ConfirmedAt, f.Status().ConfirmedAt, patience)

	script.Add(pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.None}, ConfirmedAt: time.Now().Add(-10 * time.Minute)}))
	eventually(t, func(c *assert.CollectT) {
		assert.WithinDuration(c, time.Now().Add(-10*time.Minute), f.Status().ConfirmedAt, patience)
	})
}

func TestEachPartOfASnapshotIsProgress(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, &server.Options{MaxPayload: 8 << 10})
	r.upstream.Apply(batch(100, 1)...)
	r.converge(r.startPublisher(), "flag-0", 1, r.startFollower())

	var reports atomic.Uint64
	source, out := r.source(), make(chan pipeline.Result)
	start(t, func(ctx context.Context) error {
		return source.Run(pipeline.WithProgress(ctx, func() { reports.Add(1) }), pipeline.Request{Logger: quiet}, out)
	})
	receive(t, out)
	assert.Equal(t, r.stream().CachedInfo().State.Msgs-1, reports.Load(), "all but the claim")
}

func TestAFollowerKeepsItsDataUntilThePublisherHasCaughtUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	full := func(version int) pipelinetest.Step {
		return pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{put("a", version, 0)}}})
	}
	upstream := pipelinetest.NewScript("upstream", full(1))
	p := r.startPublisher(func(cfg *flagpipe.Config) { cfg.Synchronizers = []pipeline.Source{upstream} })
	r.awaitVersion(p.Composite, "a", 1)

	f := r.startFollower(func(cfg *flagpipe.Config) {
		polling := pipelinetest.NewScript("polling", full(2), pipelinetest.Return(pipeline.Terminal(assert.AnError)))
		cfg.Synchronizers = []pipeline.Source{polling, r.source()}
	})
	eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, f.Status().Counts.PassedOver, int64(2)) })
	data, status := f.Current()
	item, _ := data.Get(pipeline.KindFlag, "a")
	assert.Equal(t, 2, item.Version)
	assert.Equal(t, flagpipe.Interrupted, status.State)

	upstream.Add(full(3))
	r.awaitVersion(f.Composite, "a", 3)
}
