package pipelinetest_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestAScriptCarriesOnFromOneAttemptToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errDown, began := errors.New("down"), time.Now()
		sending := func(id string) pipelinetest.Step { return pipelinetest.Send(pipeline.Result{EnvironmentID: id}) }
		script := pipelinetest.NewScript("script", pipelinetest.Sleep(time.Second), sending("one"), pipelinetest.Return(errDown), sending("two"))
		assert.Equal(t, "script", script.Name())

		a := testkit.Start(t, script, "")
		assert.Equal(t, "one", a.Next().EnvironmentID)
		require.ErrorIs(t, a.End(), errDown)

		a = testkit.Start(t, script, "s1")
		synctest.Wait()
		a.Stop() // in the middle of its send

		a = testkit.Start(t, script, "")
		assert.Equal(t, "two", a.Next().EnvironmentID)
		a.Quiet(time.Minute)
		script.Add(sending("three"))
		assert.Equal(t, "three", a.Next().EnvironmentID)

		later := began.Add(time.Second)
		assert.Equal(t, []pipelinetest.Attempt{
			{Started: began, Ended: later}, {Selector: pipeline.Selector{State: "s1"}, Started: later, Ended: later}, {Started: later},
		}, script.Attempts())
	})
}
