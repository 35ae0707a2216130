package brokertest

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
)

// The publisher writes a new snapshot after this many deltas, or bytes of them.
const (
	maxDeltas     = 256
	minDeltaBytes = 1 << 20
)

// batch returns n changes of 1 KB, all at one version.
func batch(n, version int) []pipeline.Change {
	changes := make([]pipeline.Change, n)
	for i := range changes {
		changes[i] = put(fmt.Sprint("flag-", i), version, 1000)
	}
	return changes
}

func TestLateJoinerGetsAnOversizeSnapshotAndThenEveryDelta(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	limit := int(r.jetStream().Conn().MaxPayload())
	r.upstream.Apply(append(batch(limit/1000, 1), put("larger-than-a-message", 1, limit+1))...)
	p, early := r.startPublisher(), r.startFollower()
	r.converge(p, "flag-0", 1, early)
	r.upstream.DeleteFlag("flag-1")
	r.set("counter", 1)
	r.converge(p, "counter", 1, early)

	// The counter keeps moving while the follower reads.
	late, version := r.startFollower(), 1
	for after := 0; after < 5; {
		version++
		r.set("counter", version)
		r.awaitVersion(early.Composite, "counter", version)
		if late.Status().Ready {
			after++
		}
	}
	r.converge(p, "counter", version, late)

	sets := late.received(pipeline.Full, pipeline.Partial)
	require.Equal(t, pipeline.Full, sets[0].Intent)
	assert.Equal(t, p.Snapshot().Len(), len(sets[0].Changes), "the deltas so far are folded in") //nolint:testifylint // Len would print them all
	require.Greater(t, len(sets), 1)
	for i, set := range sets[1:] {
		require.Equal(t, pipeline.Partial, set.Intent)
		require.Len(t, set.Changes, set.Selector.Version-sets[i].Selector.Version, "the upstream counts its change sets, each of one change")
	}
}

func TestChangeSetsOfManyPartsStayAtomic(t *testing.T) {
	t.Parallel()
	const flags, versions = 50, 30
	r := newRigOn(t, &server.Options{MaxPayload: 8 << 10})
	r.upstream.Apply(batch(flags, 1)...)
	p, f := r.startPublisher(), r.startFollower()
	r.converge(p, "flag-0", 1, f)
	for version := 2; version <= versions; version++ {
		r.upstream.Apply(batch(flags, version)...)
	}
	r.converge(p, "flag-0", versions, f)

	sets := f.received(pipeline.Full, pipeline.Partial)
	require.Greater(t, len(sets), 1)
	for _, set := range sets {
		for record := range slices.Chunk(set.Changes, flags) {
			require.Len(t, record, flags)
			for _, c := range record {
				require.Equal(t, record[0].Version, c.Version)
			}
		}
	}
}

func TestStreamStaysBounded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		changes, size     int
		maxMsgs, maxBytes uint64
	}{
		"many small changes": {changes: 5 * maxDeltas, size: 100, maxMsgs: 2*maxDeltas + 3, maxBytes: 2 * maxDeltas * 1000},
		"few large changes":  {changes: 60, size: 100_000, maxMsgs: 30, maxBytes: 2 * (minDeltaBytes + 250_000)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.upstream.Apply(put("a", 1, c.size))
			p, f := r.startPublisher(), r.startFollower()
			r.converge(p, "a", 1, f)
			stalled, _ := r.attempt(pipeline.Selector{})
			receive(t, stalled)

			stream := r.stream()
			for version := 2; version <= c.changes; version++ {
				r.upstream.Apply(put("a", version, c.size))
				r.awaitVersion(f.Composite, "a", version)
				info, err := stream.Info(t.Context())
				require.NoError(t, err)
				require.LessOrEqual(t, info.State.Msgs, c.maxMsgs)
				require.LessOrEqual(t, info.State.Bytes, c.maxBytes)
			}
			assert.Len(t, f.received(pipeline.Full), 1, "a follower that keeps up reads no later snapshot")
			assert.Zero(t, f.Status().Counts.Errors)
			r.converge(p, "a", c.changes, r.startFollower())

			// The deltas that the stalled follower lacks are gone. It had read one at most.
			set := receive(t, stalled).Data
			for set.Intent != pipeline.Full {
				require.LessOrEqual(t, set.Selector.Version, 2)
				set = receive(t, stalled).Data
			}
			assert.Equal(t, p.Snapshot().Selector(), set.Selector)
		})
	}
}

func TestPublisherRestartsLeaveNoPile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	f := r.startFollower()
	for version := 1; version <= 4; version++ {
		r.set("a", version)
		p := r.startPublisher()
		r.converge(p, "a", version, f)
		p.kill()
	}
	assert.EqualValues(t, 2, r.stream().CachedInfo().State.Msgs, "a claim and a snapshot")
}

func TestJoiningSendsTheLeastThatTheSelectorAllows(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("a", 1)
	p, f := r.startPublisher(), r.startFollower()
	r.converge(p, "a", 1, f)
	atSnapshot := p.Snapshot().Selector()
	r.set("b", 1)
	r.converge(p, "b", 1, f)
	atDelta := p.Snapshot().Selector()
	r.set("c", 1)
	r.converge(p, "c", 1, f)
	head := p.Snapshot().Selector()

	for name, c := range map[string]struct {
		from   pipeline.Selector
		intent pipeline.Intent
		keys   []string
	}{
		"none":           {pipeline.Selector{}, pipeline.Full, []string{"a", "b", "c"}},
		"unknown":        {pipeline.Selector{State: "elsewhere", Version: head.Version}, pipeline.Full, []string{"a", "b", "c"}},
		"the snapshot's": {atSnapshot, pipeline.Partial, []string{"b", "c"}},
		"a delta's":      {atDelta, pipeline.Partial, []string{"c"}},
		"the head's":     {head, pipeline.None, nil},
	} {
		results, _ := r.attempt(c.from)
		set := receive(t, results).Data
		var keys []string
		for _, change := range set.Changes {
			keys = append(keys, change.Key)
		}
		assert.Equal(t, c.intent, set.Intent, name)
		assert.Equal(t, c.keys, keys, name)
		if c.intent != pipeline.None {
			assert.Equal(t, head, set.Selector, name)
		}
	}
}

func TestEmptySelectorsDoNotMatch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("a", 1)
	fdv1, err := flagpipe.New(r.preset(flagpipe.ModeFDv1))
	require.NoError(t, err)
	start(t, fdv1.Run)
	start(t, func(ctx context.Context) error { return natsfeed.Publish(ctx, r.feed, fdv1) })

	results, _ := r.attempt(pipeline.Selector{})
	set := receive(t, results).Data
	assert.Equal(t, pipeline.Full, set.Intent)
	assert.Len(t, set.Changes, 1)
	assert.Zero(t, set.Selector)
}

func TestNothingOfARecordWithAMissingPartIsDelivered(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, &server.Options{MaxPayload: 8 << 10})
	r.upstream.Apply(batch(20, 1)...)
	p, f := r.startPublisher(), r.startFollower()
	r.converge(p, "flag-0", 1, f)
	r.upstream.Apply(batch(20, 2)...)
	r.converge(p, "flag-0", 2, f)
	stream := r.stream()
	require.NoError(t, stream.DeleteMsg(t.Context(), stream.CachedInfo().State.LastSeq-1))

	// With nobody receiving, Run can only return if it sends nothing.
	_, attempt := r.attempt(pipeline.Selector{})
	err := attempt.result(t)
	require.ErrorIs(t, err, jetstream.ErrMsgNotFound)
	assert.ErrorContains(t, err, "reading delta 1: part ")
}
