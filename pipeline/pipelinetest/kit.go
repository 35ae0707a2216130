// Package pipelinetest helps to test code that plugs into flagpipe.
// [TestSource] checks that a source keeps the contract of [pipeline.Source], and
// a [Script] is a source that does what a test tells it.
package pipelinetest

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A Fixture is a source under test, and the way to give it data. It needs Source,
// and Publish or PublishAt.
type Fixture struct {
	Source pipeline.Source
	// Publish adds a flag or a segment to what the source reads from, or replaces the
	// one of that kind and key. It is called before an attempt and during one, and must
	// work while SetOutage is on. The source must deliver the same kind, key, version and
	// JSON, even if the version has fallen, for which Publish may break its connection.
	Publish func(item pipeline.Item) error
	// PublishAt takes the place of Publish for a source that reads a copy. The copy must
	// then say that the server confirmed it at that time. The times never fall.
	PublishAt func(item pipeline.Item, confirmedAt time.Time) error
	// DeleteItem removes an item, at a version above its last.
	DeleteItem func(id pipeline.ItemID, version int) error
	// SetOutage begins or ends a fault that passes, such as a 503. While it is on, the
	// source's reads fail, and the connections that it had are broken.
	SetOutage func(on bool) error

	// Environment is the one that PublishAt's copy names, if any. The source must name it too.
	Environment string
	// FlagsOnly is for a source that carries no segments.
	FlagsOnly bool
	// OneOff tests the source as a backup or an initializer: only an attempt's first
	// change set counts, and a change takes a new attempt.
	OneOff bool
	// Timeout is how long a published item may take to arrive, or an outage to be reported. Default 10s.
	Timeout time.Duration
}

// TestSource checks a source. It calls newFixture several times, each for a new source
// with no data behind it. The error names each rule that was broken:
//
//   - delivers what is published (odd keys, large items and numbers, a restore, a burst)
//   - delivers deletions (needs DeleteItem)
//   - answers no selector with a Full
//   - answers a foreign selector with a Full
//   - stops promptly when cancelled (within 2s, even in the middle of a send)
//   - sends nothing after returning
//   - never closes the channel
//   - can run again
//   - does not touch bytes that it has handed over
//   - leaks no goroutine
//   - misses no change made in an outage (needs SetOutage)
//   - reports an outage (needs SetOutage)
//   - drops no data when a read fails (needs SetOutage)
//   - marks no passing error Terminal (needs SetOutage)
//   - keeps the date of a copy (and its Environment, and is not Firsthand; needs PublishAt)
//   - dates nothing in the future
//   - never lets its dates go backwards
//
// The kit cannot see how a source treats a missing or damaged copy, or several changes in
// one message, since it publishes only sound items, one by one. Nor can it see a leaked
// subscription, or what a source does or fails to do after more than Timeout, such as confirm.
//
// A rule that was not tried is no error. It is named in the standard log, which go
// test -v shows, and [Check] returns it.
//
// A date is [pipeline.Result.ConfirmedAt], or else that of the change set's Provenance.
// It may be out by [pipeline.ClockAllowance].
//
// Goroutines count as the source's if they were started by its Run, so tests may
// run in parallel. Those of its first attempt do not count: a shared client may
// start some on first use. Run it with the race detector too.
func TestSource(newFixture func() Fixture) error {
	report := Check(newFixture)
	for _, name := range slices.Sorted(maps.Keys(report.Untried)) {
		log.Printf("pipelinetest: source %q: rule %q not tried: %s", report.Source, name, report.Untried[name])
	}
	return report.Err
}

// A Report is what [Check] found.
type Report struct {
	// Source is the source's name.
	Source string
	// Err names each rule that was broken.
	Err error
	// Untried gives the reason for each rule that was not tried, by the rule's name.
	Untried map[string]string
}

// Check is [TestSource] for a test that also asserts which rules were tried. It logs nothing.
func Check(newFixture func() Fixture) Report {
	report, found := Report{Untried: map[string]string{}}, findings{}
	delivering := true
	for i, c := range checks {
		err := errOtherRule
		if delivering {
			t := newTrial(newFixture(), found)
			if t.Source == nil || t.Publish == nil && t.PublishAt == nil {
				return Report{Err: errors.New("pipelinetest: the fixture needs Source, and Publish or PublishAt")}
			}
			report.Source, err = t.Source.Name(), t.run(c)
			// If not even the first data arrives, every other check would only wait out its timeout.
			delivering = i > 0 || t.caughtUp
		}
		if reason, untried := errors.AsType[untriedError](err); untried {
			for _, r := range c.rules {
				report.Untried[string(r)] = string(reason)
			}
		} else if err != nil {
			found.add(c.rules[0], err)
		}
	}
	for _, r := range slices.Sorted(maps.Keys(found)) {
		report.Err = errors.Join(report.Err, fmt.Errorf("broken rule %q: %w", r, found[r]))
		delete(report.Untried, string(r))
	}
	return report
}

// findings has the first breach of each rule.
type findings map[rule]error

func (f findings) add(r rule, err error) {
	if f[r] == nil {
		f[r] = err
	}
}

// An untriedError ends a check that can give no verdict, and says why.
type untriedError string

func (e untriedError) Error() string { return string(e) }

// errOtherRule is for a check that needs the source to keep a rule other than its own.
var errOtherRule error = untriedError("its check failed at a step that another rule covers")

func needs(hook string) error { return untriedError("the fixture has no " + hook) }
