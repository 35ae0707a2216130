package brokertest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

// startFleet returns once 100 followers have version 1 of the flag "a".
func startFleet(t *testing.T) (*rig, *testPublisher, []*testFollower) {
	r := newRig(t)
	r.feed.Heartbeat = 200 * time.Millisecond
	r.set("a", 1)
	r.set("b", 1)
	p := r.startPublisher()
	followers := make([]*testFollower, 100)
	for i := range followers {
		followers[i] = r.startFollower()
	}
	r.converge(p, "a", 1, followers...)
	return r, p, followers
}

func TestFleetSharesOneUpstreamConnection(t *testing.T) {
	t.Parallel()
	r, p, followers := startFleet(t)
	r.upstream.DeleteFlag("b")
	r.set("a", 2)
	r.converge(p, "a", 2, followers...)

	assert.Equal(t, 1, r.upstream.Streams())
	assert.Len(t, r.upstream.Requests(), 1)
	for _, f := range followers {
		require.Equal(t, 1, f.Snapshot().Len())
		require.Equal(t, flagtest.EnvironmentID, f.Status().EnvironmentID)
	}
}

func TestFleetConvergesAfterABrokerRestart(t *testing.T) {
	t.Parallel()
	r, p, followers := startFleet(t)
	r.broker.stop()
	for _, f := range followers {
		r.awaitStatus(f, flagpipe.Interrupted, "nats")
	}
	r.upstream.DeleteFlag("b")
	r.set("a", 2)
	r.broker.start()
	r.converge(p, "a", 2, followers...)
	r.set("a", 3)
	r.converge(p, "a", 3, followers...)

	assert.Len(t, r.upstream.Requests(), 1)
	for _, f := range followers {
		require.Len(t, f.received(pipeline.Full), 1, "a delta was enough")
	}
}

func TestFleetConvergesAfterAPublisherRestart(t *testing.T) {
	t.Parallel()
	r, p, followers := startFleet(t)
	p.kill()
	r.upstream.DeleteFlag("b")
	r.set("a", 2)
	p = r.startPublisher()
	r.converge(p, "a", 2, followers...)
	r.set("a", 3)
	r.converge(p, "a", 3, followers...)

	assert.Len(t, r.upstream.Requests(), 2, "one for each publisher")
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, 1, r.upstream.Streams()) })
}

func TestFallbackAndRecoveryCostTheFleetNoUpdate(t *testing.T) {
	t.Parallel()
	r, p, followers := startFleet(t)
	var made []int
	change := func() {
		version := len(made) + 2
		r.set("a", version)
		r.awaitVersion(p.Composite, "a", version)
		made = append(made, version)
	}

	// A change follows hard on each order. The TTL is long, and the FDv1 stream's
	// own directive cuts it short, so that the test decides when recovery comes.
	change()
	r.upstream.FallBack(time.Hour)
	change()
	change()
	r.converge(p, "a", 4, followers...)
	require.Equal(t, "fdv1-stream", p.Status().Source)
	require.Zero(t, followers[0].Snapshot().Selector(), "FDv1 data has no selector")

	r.upstream.Override(flagtest.Override{Header: flagtest.DirectiveHeader("1")}, flagtest.FDv1Stream)
	r.upstream.Drop()
	change()
	eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 1, p.Status().Counts.Recoveries) })
	change()
	change()
	r.converge(p, "a", 7, followers...)
	require.Equal(t, "stream", p.Status().Source)

	assert.Empty(t, r.polls())
	for _, f := range followers {
		var seen []int
		for _, set := range f.received(pipeline.Partial) {
			for _, c := range set.Changes {
				seen = append(seen, c.Version)
			}
		}
		require.Equal(t, made, seen, "every change, once and in order, and nothing else")
		require.Zero(t, f.Status().Counts.Fallbacks)
	}
}
