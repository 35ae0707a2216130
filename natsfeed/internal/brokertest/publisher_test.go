package brokertest

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestNewPublisherTakesOverOnceItIsValid(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("a", 1)
	old, f := r.startPublisher(), r.startFollower()
	r.converge(old, "a", 1, f)

	r.upstream.Override(flagtest.Override{Status: 503}, flagtest.Stream)
	successor := r.startPublisher()
	eventually(t, func(c *assert.CollectT) { assert.Greater(c, successor.Status().Counts.Errors, int64(2)) })
	r.set("a", 2)
	r.converge(old, "a", 2, f)

	r.upstream.Restore()
	require.ErrorIs(t, old.publishing.result(t), natsfeed.ErrReplaced)
	r.set("a", 3)
	r.converge(successor, "a", 3, f)
	assert.Len(t, f.received(pipeline.Full), 1)
}

func TestPublisherRebuildsALostStream(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*rig) error{
		"deleted": func(r *rig) error { return r.jetStream().DeleteStream(r.t.Context(), r.feed.Stream) },
		"purged":  func(r *rig) error { return r.stream().Purge(r.t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			log := r.captureLog()
			r.set("a", 1)
			p, early := r.startPublisher(), r.startFollower()
			r.converge(p, "a", 1, early)

			require.NoError(t, lose(r))
			log.await(t, "publishing again") // with no change to prompt it
			late := r.startFollower()
			r.set("a", 2)
			r.converge(p, "a", 2, early, late)
		})
	}
}

func TestPublisherLeavesAnotherStreamOfItsNameAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	js := r.jetStream()
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: r.feed.Stream, Subjects: []string{"orders"}})
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "orders", []byte("precious"))
	require.NoError(t, err)

	log := r.captureLog()
	r.startPublisher()
	log.await(t, "exists, with subjects other than")
	assert.EqualValues(t, 1, r.stream().CachedInfo().State.Msgs)
}

func TestClusterLosesTheStreamsLeader(t *testing.T) {
	t.Parallel()
	ports := freePorts(t, 3)
	var routes, urls []string
	for _, port := range ports {
		routes = append(routes, fmt.Sprint("nats://127.0.0.1:", port))
	}
	r := newRig(t)
	servers := map[string]*broker{}
	for _, port := range ports {
		name := fmt.Sprint("server-", port)
		servers[name] = startBroker(t, &server.Options{
			ServerName: name,
			Cluster:    server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
			Routes:     server.RoutesFromStr(strings.Join(routes, ",")),
		})
		urls = append(urls, servers[name].url())
	}
	r.feed.URL, r.feed.Replicas = strings.Join(urls, ","), len(ports)

	r.set("a", 1)
	p := r.startPublisher()
	followers := make([]*testFollower, 6)
	for i := range followers {
		followers[i] = r.startFollower()
	}
	for version := 2; version <= 20; version++ {
		r.set("a", version)
		r.converge(p, "a", version, followers...)
	}

	cluster := r.stream().CachedInfo().Cluster
	require.Len(t, cluster.Replicas, 2)
	servers[cluster.Leader].stop()
	r.set("a", 21)
	r.converge(p, "a", 21, append(followers, r.startFollower())...)
}

func freePorts(t *testing.T, n int) (ports []int) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { assert.NoError(t, listener.Close()) }() // all at the end, so that they differ
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

func TestPublishersOverridesStayWithIt(t *testing.T) {
	t.Parallel()
	overriding := func(changes ...pipeline.Change) pipelinetest.Step {
		return pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: changes}})
	}
	r := newRig(t)
	r.set("a", 1)
	overrides := pipelinetest.NewScript("overrides", overriding(put("a", 99, 0), put("extra", 99, 0)))
	p := r.startPublisher(func(cfg *flagpipe.Config) { cfg.Overrides = overrides })
	r.awaitVersion(p.Composite, "a", 99)
	f := r.startFollower()
	r.awaitVersion(f.Composite, "a", 1)

	r.set("a", 2) // under the override
	r.awaitVersion(f.Composite, "a", 2)
	assert.Equal(t, 1, f.Snapshot().Len())
	assert.NotZero(t, f.Snapshot().Selector())

	overrides.Add(overriding())
	r.awaitVersion(p.Composite, "a", 2)
	r.set("a", 3)
	r.converge(p, "a", 3, f)
	assert.Len(t, f.received(pipeline.Full, pipeline.Partial), 3, "lifting an override is no change")
}
