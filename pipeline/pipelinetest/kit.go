// Package pipelinetest helps to test code that plugs into flagpipe.
// [TestSource] checks that a source keeps the contract of [pipeline.Source], and
// a [Script] is a source that does what a test tells it.
package pipelinetest

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A Fixture is a source under test, and the way to give it data.
type Fixture struct {
	Source pipeline.Source
	// Publish adds a flag to what the source reads from, or replaces the one of
	// that key. It is called before an attempt, and during one. The source must
	// deliver the same key, version and JSON.
	Publish func(flag pipeline.Item) error
	// DeleteItem removes an item, at a version above its last. If it is nil,
	// deletions are not checked.
	DeleteItem func(id pipeline.ItemID, version int) error
	// Timeout is how long a published flag may take to arrive. Default 10s.
	Timeout time.Duration

	// OtherKinds are the kinds besides flags that Publish and DeleteItem take, such
	// as [pipeline.KindSegment]. Every rule then covers them too, under the same
	// keys as the flags. Without them, a source that drops segments passes.
	OtherKinds []pipeline.Kind
}

// TestSource checks a source that keeps running and follows changes, as a
// synchronizer does. It calls newFixture once for each rule, for a new source
// with no flags behind it. The error names each rule that was broken:
//
//   - delivers what is published
//   - answers no selector with a Full
//   - answers a foreign selector with a Full
//   - stops promptly when cancelled (within 2s, even in the middle of a send)
//   - sends nothing after returning
//   - never closes the channel
//   - can run again
//   - does not touch bytes that it has handed over
//   - leaks no goroutine
//
// Goroutines count as the source's if they were started by its Run, so tests may
// run in parallel. Those of its first attempt do not count: a shared client may
// start some on first use. Run it with the race detector too.
func TestSource(newFixture func() Fixture) error {
	var broken []error
	for _, r := range rules {
		t := &trial{Fixture: newFixture()}
		t.Timeout = cmp.Or(t.Timeout, 10*time.Second)
		err := t.publish("a", "b")
		if err == nil {
			err = r.check(t)
		}
		if t.cleanUp(); err != nil && !errors.Is(err, errOtherRule) {
			broken = append(broken, fmt.Errorf("broken rule %q: %w", r.name, err))
		}
	}
	return errors.Join(broken...)
}
