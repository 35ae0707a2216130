package pipelinetest

import (
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	stopWithin = 2 * time.Second
	// settle is how long to wait for something that must not happen.
	settle = 150 * time.Millisecond
)

// errOtherRule ends a check that cannot go on because a rule other than its own
// is broken. That rule's check reports it.
var errOtherRule = errors.New("another rule is broken")

var rules = []struct {
	name  string
	check func(*trial) error
}{
	{"delivers what is published", delivers},
	{"answers no selector with a Full", startsWithFull(pipeline.Selector{})},
	{"answers a foreign selector with a Full", startsWithFull(pipeline.Selector{State: "(p:from-another-source:7)", Version: 7})},
	{"stops promptly when cancelled", stops},
	{"sends nothing after returning", afterReturning(func(open bool) error {
		if open {
			return errors.New("a result came after Run had returned: wait for your goroutines")
		}
		return nil
	})},
	{"never closes the channel", afterReturning(func(open bool) error {
		if !open {
			return errors.New("the channel was closed: it belongs to the loop")
		}
		return nil
	})},
	{"can run again", runsAgain},
	{"does not touch bytes that it has handed over", leavesBytesAlone},
	{"leaks no goroutine", leaksNothing},
}

func delivers(t *trial) error {
	_, err := t.runThroughChanges()
	return err
}

func startsWithFull(selector pipeline.Selector) func(*trial) error {
	return func(t *trial) error {
		set, err := t.start(selector).nextData()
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
	began := time.Now()
	a := t.start(pipeline.Selector{})
	if a.catchUp() != nil {
		return errOtherRule
	}
	toFirst := time.Since(began)
	began = time.Now()
	if t.publish("a") != nil || a.catchUp() != nil {
		return errOtherRule
	}
	toLater := time.Since(began)
	if !a.stop() {
		return fmt.Errorf("Run had not returned %v after it was cancelled while waiting for changes", stopWithin)
	}

	// With nobody receiving, each of these sends blocks.
	a = t.start(pipeline.Selector{})
	if time.Sleep(2*toFirst + settle); !a.stop() {
		return errors.New("Run did not return when cancelled in the middle of its first send: use pipeline.Send")
	}
	a = t.start(pipeline.Selector{})
	if a.catchUp() != nil || t.publish("b") != nil {
		return errOtherRule
	}
	if time.Sleep(2*toLater + settle); !a.stop() {
		return errors.New("Run did not return when cancelled in the middle of a later send: use pipeline.Send")
	}
	return nil
}

// afterReturning judges what can be received once Run has returned.
func afterReturning(judge func(open bool) error) func(*trial) error {
	return func(t *trial) error {
		began := time.Now()
		a := t.start(pipeline.Selector{})
		if a.catchUp() != nil {
			return errOtherRule
		}
		wait := 2*time.Since(began) + settle
		if !a.stop() || t.publish("a") != nil {
			return errOtherRule
		}
		select {
		case _, open := <-a.out:
			return judge(open)
		case <-time.After(wait):
			return nil
		}
	}
}

// runsAgain resumes from where the first attempt ended, as the loop would.
func runsAgain(t *trial) error {
	first := t.start(pipeline.Selector{})
	if first.catchUp() != nil || !first.stop() || t.publish("a", "c") != nil {
		return errOtherRule
	}
	second := t.start(first.selector)
	second.items = first.items
	if err := second.catchUp(); err != nil {
		return fmt.Errorf("in the second attempt: %w", err)
	}
	return nil
}

func leavesBytesAlone(t *trial) error {
	a, _ := t.runThroughChanges() // reused bytes can spoil delivery too, so go on regardless
	a.stop()
	for _, h := range a.handedOver {
		if !h.intact() {
			return errors.New("a change set was changed after it was sent: copy out of any buffer that you reuse")
		}
	}
	return nil
}

func leaksNothing(t *trial) error {
	if first := t.start(pipeline.Selector{}); first.catchUp() != nil || !first.stop() {
		return errOtherRule
	}
	a, err := t.runThroughChanges()
	if err != nil || !a.stop() {
		return errOtherRule
	}
	for deadline := time.Now().Add(stopWithin); ; time.Sleep(10 * time.Millisecond) {
		stacks := a.goroutines()
		if stacks == "" {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("still there %v after Run returned:\n%s", stopWithin, stacks)
		}
	}
}
