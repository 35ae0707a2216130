package brokertest

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestSourceKeepsTheContract(t *testing.T) {
	t.Parallel()
	report := pipelinetest.Check(func() pipelinetest.Fixture {
		r, upstream := newRig(t), pipelinetest.NewScript("upstream")
		r.startPublisher(from(upstream))
		intent := pipeline.Full
		apply := func(change pipeline.Change, confirmedAt time.Time) {
			selector := pipeline.Selector{State: strconv.Itoa(change.Version), Version: change.Version}
			set := &pipeline.ChangeSet{Intent: intent, Changes: []pipeline.Change{change}, Selector: selector}
			upstream.Add(pipelinetest.Send(pipeline.Result{Data: set, ConfirmedAt: confirmedAt}))
			intent = pipeline.Partial
		}
		return pipelinetest.Fixture{
			Source:  r.source(),
			Timeout: patience,
			PublishAt: func(item pipeline.Item, at time.Time) error {
				apply(pipeline.Change{Item: item}, at)
				return nil
			},
			DeleteItem: func(id pipeline.ItemID, version int) error {
				apply(pipeline.Delete(id.Kind, id.Key, version), time.Now())
				return nil
			},
			SetOutage: func(on bool) error {
				if on {
					r.broker.stop()
				} else {
					r.broker.start()
				}
				return nil
			},
		}
	})
	require.NoError(t, report.Err)
	assert.Empty(t, report.Untried)
}
