package fleettest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
)

// withTwoReplicas plays a scene under each protocol of the upstream. No witness may object.
func withTwoReplicas(t *testing.T, scene func(t *testing.T, f *fleet, a, b *replica)) {
	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeFDv1} {
		t.Run(string(mode), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFleet(t, 1, t.TempDir())
				defer f.stop()
				f.startReplicas(mode, mode)
				a, b := f.replicas[0], f.replicas[1]
				a.front.clock.set(0)
				b.front.clock.set(0)
				f.pass(time.Second)
				scene(t, f, a, b)
				assert.Empty(t, f.truth.verdict())
			})
		})
	}
}

// killBehindItsBack leaves b without the last change, and with a later date than those who have it.
func (f *fleet) killBehindItsBack(b *replica) {
	b.link.setLag(2 * time.Second)
	b.peerLink.setLag(time.Hour) // or it would heal at once
	f.setFlag(1)
	f.pass(time.Second / 2)
	b.cutOff(false)
	f.setFlag(0)
	f.pass(2 * time.Second)
	require.NotEqual(f.t, f.truth.latest(), valuesOf(b.snapshot()))
}

func TestAKillOutlivesAPeerThatLagged(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, f *fleet, a, b *replica) {
		f.killBehindItsBack(b)
		a.cutOff(false)
		b.peerLink.setLag(0)
		f.pass(3 * time.Minute)
		assert.Equal(t, f.truth.latest(), valuesOf(a.snapshot()))
		assert.Equal(t, f.truth.latest(), valuesOf(b.snapshot()))
	})
}

func TestAClientThatLeavesAReplicaThatLaggedTakesTheKillAtOnce(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, f *fleet, _, b *replica) {
		p := f.addPod(flagpipe.ModeDefault, 1)
		f.startPod(p)
		f.pass(time.Second)
		f.killBehindItsBack(b)
		f.balance(p)
		f.pass(2 * time.Second)
		served, _ := p.evaluate()
		assert.Equal(t, f.truth.latest(), served)
	})
}

func TestARestoreOutlivesAPeerThatMissedIt(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, f *fleet, a, b *replica) {
		before := f.state()
		f.setFlag(0)
		f.pass(time.Second)
		b.cutOff(false)
		f.serve("a restore", before)
		f.pass(time.Second / 10)
		a.cutOff(false)
		f.pass(3 * time.Minute)
		assert.Equal(t, f.truth.latest(), valuesOf(a.snapshot()))
		assert.Equal(t, f.truth.latest(), valuesOf(b.snapshot()))
	})
}

// The replica has the client's very data, but has yet to go through the steps that led back to it.
func TestAnOfficialClientDoesNotRelivePastStatesOnAReplicaThatLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 1, t.TempDir())
		defer f.stop()
		f.startReplicas(flagpipe.ModeDefault, flagpipe.ModeDefault)
		a, b, before := f.replicas[0], f.replicas[1], f.state()
		f.pass(time.Second)
		b.link.setLag(5 * time.Second)
		f.resume(a, true)
		f.setFlag(2)
		f.pass(time.Second)
		require.Equal(t, f.truth.latest(), valuesOf(f.official.data))
		f.serve("a deletion", before)
		f.pass(time.Second)
		f.resume(b, true)
		f.pass(10 * time.Second)
		assert.Empty(t, f.truth.verdict())

		f.resume(b, true)
		assert.NotNil(t, f.official.stream, "it is served once the replica has caught up")
	})
}
