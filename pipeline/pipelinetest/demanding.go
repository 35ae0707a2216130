package pipelinetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// burstSize is more than a subscription's buffer usually holds.
const burstSize = 100

// prepareRestore leaves room for a copy's date to leap, since that is how a restore
// differs from a copy that lags.
func prepareRestore(t *trial) error {
	if t.PublishAt == nil {
		return nil
	}
	return makeCopyOld(t)
}

// deliversDemandingData publishes what real environments have, and simple transports spoil.
func deliversDemandingData(t *trial) error {
	f := t.follow(pipeline.Selector{})
	if f.catchUp() != nil {
		return errOtherRule
	}
	serving := func(value string) func() error {
		return func() error {
			item := t.nextItem(pipeline.KindFlag, "a")
			item.Object = bytes.Replace(item.Object, []byte(`"variations":[`), []byte(`"variations":[`+value+","), 1)
			return t.put(item)
		}
	}
	restored := t.nextItem(pipeline.KindFlag, "a")
	return f.through([]change{
		{"a key with capitals and dots", func() error { return t.publish("New.Checkout_v2-EU") }},
		{"a number that a float64 cannot hold", serving("9007199254740993")},
		{"an item over 64 KB", serving(`"` + strings.Repeat("x", 70_000) + `"`)},
		{"a version that falls, as in a restore", func() error {
			t.mayReconnect = true
			if !t.copyDate.IsZero() {
				t.copyDate = t.copyDate.Add(2 * pipeline.MaxLag)
			}
			return t.put(restored)
		}},
		{"many changes in quick succession", f.burst},
	})
}

// burst publishes while the loop is busy. One more change follows, so that a source which
// has lost some can see the gap.
func (f *follower) burst() error {
	t := f.trial
	t.mayReconnect = true
	items := make([]pipeline.Item, burstSize)
	for i := range items {
		items[i] = t.nextItem(pipeline.KindFlag, fmt.Sprintf("burst-%d", i))
		t.published[items[i].ID()] = items[i]
	}
	done := make(chan error, 1)
	go func() { // a fixture may block until the source takes more
		var err error
		for _, item := range items {
			err = cmp.Or(err, t.handToFixture(item))
		}
		done <- err
	}()
	time.Sleep(settle)

	var failure error
	for finished := false; !finished; {
		finished = len(done) > 0
		failure = cmp.Or(f.receiveFor(settle), failure)
	}
	if err := cmp.Or(<-done, failure); err != nil {
		return err
	}
	return t.publish("a")
}

func (f *follower) receiveFor(d time.Duration) error {
	for deadline := time.Now().Add(d); ; {
		if _, err := f.receive(deadline); errors.Is(err, errTimedOut) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
