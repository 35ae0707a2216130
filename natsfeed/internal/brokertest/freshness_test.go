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
	"github.com/flagpipe/flagpipe/flagtest"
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
	eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 1, f.Status().Counts.PassedOver) })
	upstream.Add(pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.None}})) // dated after the follower's data
	eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 2, f.Status().Counts.PassedOver) })
	data, status := f.Current()
	item, _ := data.Get(pipeline.KindFlag, "a")
	assert.Equal(t, 2, item.Version)
	assert.Equal(t, flagpipe.Interrupted, status.State)

	upstream.Add(full(3))
	r.awaitVersion(f.Composite, "a", 3)
	assert.Len(t, f.received(pipeline.Full), 1, "it went on following")
}

func TestAChangeSetHasTheRecordOfItsOwnState(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("a", 1)
	r.set("b", 1)
	p, f := r.startPublisher(), r.startFollower()
	r.converge(p, "a", 1, f)
	slow, _ := r.attempt(pipeline.Selector{})
	receive(t, slow)

	records := map[pipeline.Selector]pipeline.Provenance{}
	r.upstream.DeleteFlag("b")
	for version := 1; version <= 5; version++ {
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, 1, p.Snapshot().Len()) })
		r.converge(p, "a", version, f)
		records[p.Snapshot().Selector()] = p.Snapshot().Provenance()
		if version < 5 {
			r.set("a", version+1)
		}
	}
	for at := (pipeline.Selector{}); at != p.Snapshot().Selector(); {
		result := receive(t, slow)
		at = result.Data.Selector
		got, want := result.Data.Provenance, records[at]
		assert.Empty(t, result.EnvironmentID, "a stream does not check the SDK key")
		assert.WithinDuration(t, want.ConfirmedAt, got.ConfirmedAt, time.Millisecond)
		assert.WithinDuration(t, want.LoweredAt, got.LoweredAt, time.Millisecond)
		assert.NotZero(t, got.LoweredAt)
		got.ConfirmedAt, got.LoweredAt = want.ConfirmedAt, want.LoweredAt
		assert.Equal(t, want.AsCopy(), got)
	}
}

func TestAConfirmationStoresNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("a", 1)
	p, f := r.startPublisher(), r.startFollower()
	r.converge(p, "a", 1, f)
	r.upstream.Send(flagtest.Stream, "heart-beat", "{}")
	eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, f.received(pipeline.None)) })
	assert.EqualValues(t, 2, r.stream().CachedInfo().State.Msgs, "a claim and a snapshot")
}
