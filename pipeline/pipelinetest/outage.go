package pipelinetest

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// noticeWithin is how long a source may retry in silence before the outage is ended regardless.
const noticeWithin = 2 * time.Second

// keptFlag is published before any outage, and never deleted.
var keptFlag = pipeline.ItemID{Kind: pipeline.KindFlag, Key: "a"}

func canFail(t *trial) error {
	if t.SetOutage == nil {
		return needs("SetOutage")
	}
	return nil
}

// survivesOutages begins one outage during an attempt, and another before an attempt, since
// a source often has different code for the two.
func survivesOutages(t *trial) error {
	f := t.follow(pipeline.Selector{})
	if f.through(t.puts()) != nil {
		return errOtherRule
	}
	limit := min(f.patience()+noticeWithin, t.Timeout)
	err := f.throughOutage(t.Timeout, true, func() error { return errors.Join(t.publish("a", "d"), t.delete(pipeline.KindFlag, "b")) })
	if err != nil {
		return fmt.Errorf("after an outage that began during an attempt: %w", err)
	}
	if err := f.throughOutage(limit, false, func() error { return cmp.Or(f.restart(), t.publish("c")) }); err != nil {
		return fmt.Errorf("after an outage in which an attempt began: %w", err)
	}
	return nil
}

// throughOutage publishes nothing once the outage is over, as that could hide a missed change.
// The loop times out an attempt that has delivered nothing, so only one that has must report the fault.
func (f *follower) throughOutage(limit time.Duration, hasDelivered bool, meanwhile func() error) error {
	t := f.trial
	t.hadOutage = true
	if err := t.SetOutage(true); err != nil {
		return fmt.Errorf("the fixture's SetOutage failed: %w", err)
	}
	err := meanwhile()
	// A change set may have been read before the outage began, so it does not show that the source has noticed.
	for end := time.Now().Add(limit); err == nil && time.Now().Before(end); {
		err = f.listen(time.Until(end))
		if f.lastErr != nil || f.ended || f.differences(t.published) == "" {
			break
		}
	}
	if endErr := t.SetOutage(false); endErr != nil {
		return fmt.Errorf("the fixture's SetOutage failed: %w", endErr)
	}
	switch {
	case err != nil:
		return err
	case f.differences(t.published) == "":
		return untriedError("the source could still read while the fixture's SetOutage was on")
	case hasDelivered && !t.OneOff && f.lastErr == nil && !f.ended:
		t.found.add(ruleReports, fmt.Errorf("%v into an outage the source was silent, or still confirming, "+
			"so its old flags count as current: return the error, or send it in Result.Err", limit))
	}
	return f.catchUp()
}

func (f *follower) judgeLoss(set *pipeline.ChangeSet) {
	if _, kept := f.items[keptFlag]; f.trial.hadOutage && !kept {
		f.trial.found.add(ruleKeepsData, fmt.Errorf(
			"in an outage, a change set of intent %q removed flags that are still published: report the error, and send no data", set.Intent))
	}
}

func (f *follower) judgeEnd(err error) {
	if f.trial.hadOutage && pipeline.IsTerminal(err) {
		f.trial.found.add(ruleNotTerminal, fmt.Errorf("in an outage, Run returned a terminal error, which retires the source: %w", err))
	}
}
