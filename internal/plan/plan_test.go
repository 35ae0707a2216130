package plan_test

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/pipeline"
)

// outage drives a plan, with no goroutine or clock, through a day in which every attempt fails.
func outage(seed uint64) (transitions []plan.Transition) {
	now := time.Unix(0, 0)
	p := plan.New(plan.Config{
		Synchronizers: []string{"stream", "poll"}, RetryRetired: true,
		StartTimeout: 10 * time.Second, FailoverAfter: 2 * time.Minute, ReturnAfter: 5 * time.Minute,
		MinBackoff: time.Second, MaxBackoff: 30 * time.Second,
	}, rand.New(rand.NewPCG(seed, 0)), now)
	p.Begin(now, true)
	p.CopyLoaded()
	p.CacheDone(now)
	for attempts, end := 0, now.Add(24*time.Hour); now.Before(end); {
		orders := p.Advance(now)
		transitions = append(transitions, p.Transitions()...)
		if orders.Start == nil {
			now = deadline.Earliest(orders.WakeAt, orders.RecoverAt)
			continue
		}
		attempts++
		err := errors.New("down")
		if attempts%10 == 0 {
			err = pipeline.Terminal(err)
		}
		p.Ended(now, err)
	}
	return transitions
}

func TestAScheduleReplaysFromItsSeed(t *testing.T) {
	assert.Greater(t, len(outage(1)), 1000)
	assert.Equal(t, outage(1), outage(1)) //nolint:testifylint // two runs, which must not differ
	assert.NotEqual(t, outage(1)[:50], outage(2)[:50])
}

// The loop converts Status.Sources again only when it is another slice.
func TestSourcesAreTheSameSliceUntilOneChanges(t *testing.T) {
	p := plan.New(plan.Config{Synchronizers: []string{"stream"}, StartTimeout: time.Second}, rand.New(fixedRandom(1)), epoch)
	p.Begin(epoch, false)
	before := p.Status().Sources
	p.Advance(epoch)
	assert.Same(t, &before[0], &p.Status().Sources[0])

	p.Ended(epoch, errors.New("down"))
	require.NoError(t, before[0].LastError)
	assert.Error(t, p.Status().Sources[0].LastError)
}
