package brokertest

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

// impatient fails over soon after an interruption, and keeps trying NATS again.
func impatient(cfg *flagpipe.Config) {
	cfg.FailoverAfter, cfg.StartTimeout, cfg.ReturnAfter = 100*time.Millisecond, time.Second, 500*time.Millisecond
}

func TestFollowersLeaveAPublisherThatCannotVouch(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault  func(*rig, *testPublisher)
		repair func(*rig, *testPublisher) *testPublisher
		says   string
	}{
		"it is dead": {
			fault:  func(_ *rig, p *testPublisher) { p.kill() },
			repair: func(r *rig, _ *testPublisher) *testPublisher { return r.startPublisher() },
			says:   "no beat from the publisher",
		},
		"its upstream is down": {
			fault: func(r *rig, _ *testPublisher) {
				r.upstream.Override(flagtest.Override{Status: http.StatusServiceUnavailable}, flagtest.Stream)
				r.upstream.Drop()
			},
			repair: func(r *rig, p *testPublisher) *testPublisher { r.upstream.Restore(); return p },
			says:   "503",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.feed.DeadAfter = 500 * time.Millisecond
			r.set("a", 1)
			p, patient, early := r.startPublisher(), r.startFollower(), r.startFollower(impatient)
			r.converge(p, "a", 1, patient, early)
			selector, polls := p.Snapshot().Selector(), len(r.polls())

			c.fault(r, p)
			eventually(t, func(collect *assert.CollectT) {
				status := patient.Status()
				assert.Equal(collect, flagpipe.Interrupted, status.State)
				require.ErrorContains(collect, status.LastError, c.says)
				assert.Greater(collect, len(r.polls()), polls)
			})
			r.awaitStatus(early, flagpipe.Valid, "poll")
			assert.Equal(t, selector.State, r.polls()[polls].Query.Get("basis"), "the upstream can resume from the feed's selector")

			// The stream still holds version 1, whole and well formed.
			r.set("a", 2)
			late := r.startFollower(impatient)
			r.awaitVersion(early.Composite, "a", 2)
			r.awaitVersion(late.Composite, "a", 2)
			assert.Empty(t, late.received(pipeline.Full, pipeline.Partial, pipeline.None), "stale data was passed as fresh")

			p = c.repair(r, p)
			r.converge(p, "a", 2, patient, early, late)
			eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, late.received(pipeline.None)) })
			assert.Empty(t, late.received(pipeline.Full), "the feed can resume from the poll's selector")
		})
	}
}

func TestBriefUpstreamFaultClearsWithNoChange(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("a", 1)
	p, f := r.startPublisher(), r.startFollower()
	r.converge(p, "a", 1, f)
	r.upstream.Override(flagtest.Override{Hang: true}, flagtest.Stream)
	r.upstream.Drop()
	r.awaitStatus(f, flagpipe.Interrupted, "nats")

	r.upstream.Restore()
	r.upstream.Drop()
	r.awaitStatus(f, flagpipe.Valid, "nats")
	assert.Len(t, f.received(pipeline.Full, pipeline.Partial), 1)
}

func TestOnlyTheUpstreamConfirmsData(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("a", 1)
	p, f := r.startPublisher(), r.startFollower()
	r.converge(p, "a", 1, f)
	confirmedAt := f.Status().ConfirmedAt

	beats, err := r.jetStream().Conn().SubscribeSync(beatSubject)
	require.NoError(t, err)
	for range 5 {
		_, err := beats.NextMsg(patience)
		require.NoError(t, err)
	}
	assert.Equal(t, confirmedAt, f.Status().ConfirmedAt, "the publisher's own beats confirm nothing")

	r.upstream.Send(flagtest.Stream, "heart-beat", "{}")
	eventually(t, func(c *assert.CollectT) { assert.True(c, f.Status().ConfirmedAt.After(confirmedAt)) })
}

func TestFollowersHearThatTheUpstreamPipelineStopped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("a", 1)
	p, f := r.startPublisher(), r.startFollower()
	r.converge(p, "a", 1, f)

	p.pipeline.stop()
	require.NoError(t, p.publishing.result(t))
	r.awaitStatus(f, flagpipe.Interrupted, "nats")
	assert.ErrorContains(t, f.Status().LastError, `unconfirmed: "off"`)
}
