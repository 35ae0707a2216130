package pipelinetest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	stopWithin = 2 * time.Second
	// settle is how long to wait for something that must not happen.
	settle = 150 * time.Millisecond
)

type rule string

// A follower judges these rules, whichever check it serves.
const (
	ruleDelivers    rule = "delivers what is published"
	ruleReports     rule = "reports an outage"
	ruleStops       rule = "stops promptly when cancelled"
	ruleKeepsData   rule = "drops no data when a read fails"
	ruleNotTerminal rule = "marks no passing error Terminal"
	ruleKeepsDate   rule = "keeps the date of a copy"
	ruleNotAhead    rule = "dates nothing in the future"
	ruleNotBack     rule = "never lets its dates go backwards"
)

// A check tries some rules on a new fixture. An error of its own breaks the first of them.
type check struct {
	rules []rule
	// prepare, if set, comes before the first items are published.
	prepare, run func(*trial) error
}

var checks = []check{
	{rules: []rule{ruleDelivers, ruleNotAhead, ruleNotBack}, run: delivers},
	{rules: []rule{ruleDelivers}, prepare: prepareRestore, run: deliversDemandingData},
	{rules: []rule{"delivers deletions"}, prepare: canDelete, run: deliversDeletions},
	{rules: []rule{"answers no selector with a Full"}, run: startsWithFull("")},
	{rules: []rule{"answers a foreign selector with a Full"}, run: startsWithFull("(p:from-another-source:7)")},
	{rules: []rule{ruleStops}, run: stops},
	{rules: []rule{"sends nothing after returning"}, run: afterReturning(func(open bool) error {
		if open {
			return errors.New("a result came after Run had returned: wait for your goroutines")
		}
		return nil
	})},
	{rules: []rule{"never closes the channel"}, run: afterReturning(func(open bool) error {
		if !open {
			return errors.New("the channel was closed: it belongs to the loop")
		}
		return nil
	})},
	{rules: []rule{"can run again"}, run: runsAgain},
	{rules: []rule{"does not touch bytes that it has handed over"}, run: leavesBytesAlone},
	{rules: []rule{"leaks no goroutine"}, run: leaksNothing},
	{rules: []rule{"misses no change made in an outage", ruleReports, ruleKeepsData, ruleNotTerminal}, prepare: canFail, run: survivesOutages},
	{rules: []rule{ruleKeepsDate}, prepare: makeCopyOld, run: keepsDate},
}

func delivers(t *trial) error {
	f := t.follow(pipeline.Selector{})
	err := f.through(t.puts())
	if err != nil && f.hasOnlyFlags() && !t.FlagsOnly {
		return fmt.Errorf("%w; if the source carries no segments, set Fixture.FlagsOnly", err)
	}
	return err
}

func canDelete(t *trial) error {
	if t.DeleteItem == nil {
		return needs("DeleteItem")
	}
	return nil
}

func deliversDeletions(t *trial) error {
	f := t.follow(pipeline.Selector{})
	if f.catchUp() != nil {
		return errOtherRule
	}
	return f.through(t.deletions())
}

func startsWithFull(state string) func(*trial) error {
	return func(t *trial) error {
		selector := pipeline.Selector{State: state}
		if state != "" {
			selector.Version = t.version // likely the source's own number too
		}
		set, err := t.follow(selector).nextData(time.Now().Add(t.Timeout))
		switch {
		case err != nil && selector.State == "":
			return errOtherRule
		case err != nil:
			return err
		case set.Intent != pipeline.Full:
			return fmt.Errorf("the first change set has the intent %q", set.Intent)
		default:
			return nil
		}
	}
}

func stops(t *trial) error {
	f := t.follow(pipeline.Selector{})
	if f.catchUp() != nil {
		return errOtherRule
	}
	toFirst := f.patience()
	if t.publish("a") != nil || f.catchUp() != nil {
		return errOtherRule
	}
	toLater := f.patience()
	if !f.stop() {
		return fmt.Errorf("Run had not returned %v after it was cancelled while waiting for changes", stopWithin)
	}

	// With nobody receiving, each of these sends blocks.
	f = t.follow(pipeline.Selector{})
	time.Sleep(toFirst)
	if !f.stop() {
		return errors.New("Run did not return when cancelled in the middle of its first send: use pipeline.Send")
	}
	f = t.follow(pipeline.Selector{})
	if f.catchUp() != nil || t.publish("b") != nil {
		return errOtherRule
	}
	time.Sleep(toLater)
	if !f.stop() {
		return errors.New("Run did not return when cancelled in the middle of a later send: use pipeline.Send")
	}
	return nil
}

// afterReturning judges what can be received once Run has returned.
func afterReturning(judge func(open bool) error) func(*trial) error {
	return func(t *trial) error {
		f := t.follow(pipeline.Selector{})
		if f.catchUp() != nil || !f.stop() || t.publish("a") != nil {
			return errOtherRule
		}
		select {
		case _, open := <-f.out:
			return judge(open)
		case <-time.After(f.patience()):
			return nil
		}
	}
}

func runsAgain(t *trial) error {
	f := t.follow(pipeline.Selector{})
	if f.catchUp() != nil || !f.stop() || t.publish("a", "c") != nil {
		return errOtherRule
	}
	f.start()
	if err := f.catchUp(); err != nil {
		return fmt.Errorf("in the second attempt: %w", err)
	}
	// A selector that is out by one shows only after a change in an attempt, and just one more.
	if t.publish("a") != nil || f.catchUp() != nil || !f.stop() || t.put(t.nextItem(pipeline.KindFlag, "b")) != nil {
		return errOtherRule
	}
	f.start()
	if err := f.catchUp(); err != nil {
		return fmt.Errorf("in the third attempt: %w", err)
	}
	return nil
}

func leavesBytesAlone(t *trial) error {
	f := t.follow(pipeline.Selector{})
	_ = f.through(slices.Concat(t.puts(), t.deletions())) // reused bytes can spoil delivery too, so go on regardless
	f.stop()
	for _, h := range f.handedOver {
		if !h.intact() {
			return errors.New("a change set was changed after it was sent: copy out of any buffer that you reuse")
		}
	}
	return nil
}

func leaksNothing(t *trial) error {
	if first := t.follow(pipeline.Selector{}); first.catchUp() != nil || !first.stop() {
		return errOtherRule
	}
	f := t.follow(pipeline.Selector{})
	if f.through(slices.Concat(t.puts(), t.deletions())) != nil || !f.stop() {
		return errOtherRule
	}
	for deadline := time.Now().Add(stopWithin); ; time.Sleep(10 * time.Millisecond) {
		stacks := goroutines(f.label)
		if stacks == "" {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("still there %v after Run returned:\n%s", stopWithin, stacks)
		}
	}
}
