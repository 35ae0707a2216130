package brokertest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// serving is a server of that environment, which sends a version of the flag "a".
func serving(environment string, version int) pipelinetest.Step {
	return pipelinetest.Send(pipeline.Result{
		Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{put("a", version, 0)}}, EnvironmentID: environment,
	})
}

func from(sources ...pipeline.Source) func(*flagpipe.Config) {
	return func(cfg *flagpipe.Config) { cfg.Synchronizers = sources }
}

func (r *rig) startPublisherOf(environment string, version int) *testPublisher {
	return r.startPublisher(from(pipelinetest.NewScript("upstream", serving(environment, version))))
}

func TestFollowerRefusesAnotherEnvironmentsStream(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startPublisherOf("staging", 9)
	cachePath := filepath.Join(t.TempDir(), "cache")
	production := pipelinetest.NewScript("production", serving("production", 1), pipelinetest.Return(pipeline.Terminal(assert.AnError)))

	// The second run has only the cache to go by.
	for _, sources := range [][]pipeline.Source{{production, r.source()}, {r.source()}} {
		f, err := flagpipe.New(flagpipe.Config{Synchronizers: sources, Cache: flagpipe.Cache{Path: cachePath}, Logger: quiet})
		require.NoError(t, err)
		run := start(t, f.Run)
		eventually(t, func(c *assert.CollectT) {
			assert.ErrorContains(c, f.Status().LastError, `"staging" is offered, and "production" is held`)
		})
		data, status := f.Current()
		item, _ := data.Get(pipeline.KindFlag, "a")
		assert.Equal(t, 1, item.Version)
		assert.Equal(t, flagpipe.Interrupted, status.State)
		run.stop()
	}
}

func TestAStreamsEnvironmentYieldsToTheServers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.startPublisherOf("staging", 9)
	f := r.startFollower(from(r.source(), pipelinetest.NewScript("production", serving("production", 1))), func(cfg *flagpipe.Config) {
		cfg.FailoverAfter = r.feed.Heartbeat
	})
	r.converge(p, "a", 9, f)
	p.pipeline.stop()
	r.awaitVersion(f.Composite, "a", 1)
	assert.Equal(t, "production", f.Status().EnvironmentID)
}

func TestPublisherLeavesAnotherEnvironmentsStreamAlone(t *testing.T) {
	t.Parallel()
	const refusal = `\"staging\" is offered, and \"production\" is held`
	r := newRig(t)
	upstream := pipelinetest.NewScript("upstream", serving("", 1))
	p, f := r.startPublisher(from(upstream)), r.startFollower()
	r.converge(p, "a", 1, f)
	upstream.Add(serving("production", 1)) // it is stored even if it comes late, and with no change
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, "production", f.Status().EnvironmentID) })

	log := r.captureLog()
	rival := r.startPublisherOf("staging", 9)
	log.await(t, refusal)
	rival.kill()
	upstream.Add(serving("production", 2))
	r.converge(p, "a", 2, f)

	p.kill()
	lastSeq := r.stream().CachedInfo().State.LastSeq
	log = r.captureLog()
	rival = r.startPublisherOf("staging", 9)
	log.await(t, refusal)
	assert.Equal(t, lastSeq, r.stream().CachedInfo().State.LastSeq)

	require.NoError(t, r.stream().Purge(t.Context()))
	r.converge(rival, "a", 9, r.startFollower())
}
