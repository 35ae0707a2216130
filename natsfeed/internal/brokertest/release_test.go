package brokertest

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
)

// A record and a beat as an earlier release writes them.
const (
	oldRecord = `{"events":[{"event":"server-intent","data":{"payloads":[{"intentCode":%q}]}},` +
		`{"event":"put-object","data":{"object":{"version":1},"kind":"flag","key":%q,"version":1}},` +
		`{"event":"payload-transferred","data":{"state":"","version":0}}]}`
	oldBeat = `{"format":1,"epoch":"OLD-1","head":{"revision":%d,"selector":{"State":"","Version":0}},` +
		`"snapshot":{"revision":0,"selector":{"State":"","Version":0}},"oldest":0,` +
		`"confirmedAt":"2099-01-01T00:00:0%dZ","ageNanos":%d,"environmentId":"production"}`
)

// An oldPublisher has stored the flag "a" in a snapshot, and "b" in a delta. Its clock is far ahead.
type oldPublisher struct {
	*task
	head atomic.Int64
}

func (r *rig) startOldPublisher() *oldPublisher {
	r.makeStream(jetstream.StreamConfig{AllowDirect: true})
	js := r.jetStream()
	for _, record := range [][3]string{{"snapshot.0.0", "xfer-full", "a"}, {"delta.1.0", "xfer-changes", "b"}} {
		_, err := js.PublishMsg(r.t.Context(), &nats.Msg{
			Subject: "flagpipe.flags.log.OLD-1." + record[0], Header: nats.Header{"Flagpipe-Parts": {"1"}},
			Data: fmt.Appendf(nil, oldRecord, record[1], record[2]),
		})
		require.NoError(r.t, err)
	}
	p, beats := &oldPublisher{}, time.Tick(r.feed.Heartbeat)
	p.task = start(r.t, func(ctx context.Context) (err error) {
		for ; err == nil && ctx.Err() == nil; <-beats {
			// The later revision seems the older, as it does if the earlier one's beat was slow to arrive.
			head := p.head.Load()
			err = js.Conn().Publish(beatSubject, fmt.Appendf(nil, oldBeat, head, head, time.Hour+time.Duration(head)*30*time.Second))
		}
		return err
	})
	return p
}

func TestFollowerReadsTheLastReleasesStream(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	old, f := r.startOldPublisher(), r.startFollower()
	r.awaitVersion(f.Composite, "a", 1)
	old.head.Store(1)
	r.awaitVersion(f.Composite, "b", 1)

	status := f.Status()
	assert.Equal(t, flagpipe.Valid, status.State)
	assert.Equal(t, "production", status.EnvironmentID)
	assert.WithinDuration(t, time.Now().Add(-time.Hour), status.ConfirmedAt, patience)
}

func TestTakingOverFromTheLastRelease(t *testing.T) {
	t.Parallel()
	t.Run("only in its environment, while it beats", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		old, log := r.startOldPublisher(), r.captureLog()
		rival := r.startPublisherOf("staging", 9)
		log.await(t, `\"staging\" is offered, and \"production\" is held`)
		rival.kill()
		assert.EqualValues(t, 2, r.stream().CachedInfo().State.LastSeq)

		p := r.startPublisherOf("production", 2)
		eventually(t, func(c *assert.CollectT) { assert.Greater(c, r.stream().CachedInfo().State.LastSeq, uint64(2)) })
		old.stop()
		r.converge(p, "a", 2, r.startFollower())
	})
	t.Run("once it is dead", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.startOldPublisher().stop()
		r.feed.DeadAfter = 500 * time.Millisecond
		r.converge(r.startPublisherOf("production", 2), "a", 2, r.startFollower())
	})
}

func TestBeatsHaveWhatTheLastReleaseReads(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	beats, err := r.jetStream().Conn().SubscribeSync(beatSubject)
	require.NoError(t, err)
	p := r.startPublisherOf("production", 1)
	msg, err := beats.NextMsg(patience)
	require.NoError(t, err)

	var beat struct {
		Format        int
		ConfirmedAt   time.Time
		AgeNanos      time.Duration
		EnvironmentID string
	}
	require.NoError(t, json.Unmarshal(msg.Data, &beat))
	assert.Equal(t, 1, beat.Format)
	assert.WithinDuration(t, p.Status().ConfirmedAt, beat.ConfirmedAt, 0)
	assert.Positive(t, beat.AgeNanos)
	assert.Equal(t, "production", beat.EnvironmentID)
}
