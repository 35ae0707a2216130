package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

func TestErrorMarksSurviveWrapping(t *testing.T) {
	cause := errors.New("cause")
	err := pipeline.RetryAfter(fmt.Errorf("wrapped: %w", pipeline.Terminal(pipeline.RetryAfter(cause, time.Minute))), time.Second)
	require.ErrorIs(t, err, cause)
	require.EqualError(t, err, "wrapped: cause")
	assert.True(t, pipeline.IsTerminal(err))
	assert.Equal(t, time.Minute, pipeline.RetryDelay(err), "the longest delay holds")

	assert.False(t, pipeline.IsTerminal(pipeline.RetryAfter(cause, time.Second)))
	assert.Zero(t, pipeline.RetryDelay(pipeline.Terminal(cause)))
	assert.Zero(t, pipeline.RetryDelay(pipeline.RetryAfter(cause, -time.Second)))
	assert.NoError(t, pipeline.Terminal(nil))
	assert.NoError(t, pipeline.RetryAfter(nil, time.Second))
}

func TestSendEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		out := make(chan pipeline.Result, 1)
		require.NoError(t, pipeline.Send(ctx, out, pipeline.Result{EnvironmentID: "first"}))
		require.ErrorIs(t, pipeline.Send(ctx, out, pipeline.Result{}), context.DeadlineExceeded)
		assert.Equal(t, "first", (<-out).EnvironmentID)

		for range 100 {
			require.Error(t, pipeline.Send(ctx, out, pipeline.Result{}), "even with room in the channel")
		}
	})
}

func TestIntentNames(t *testing.T) {
	assert.Equal(t, "full partial none Intent(0)", fmt.Sprint(pipeline.Full, pipeline.Partial, pipeline.None, pipeline.Intent(0)))
}
