// Package undo remembers what the server's recent changes replaced, and writes
// overrides that put it back.
package undo

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/internal/statuspage"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const (
	// keepFor is counted back from the latest change, so nothing expires during an outage.
	keepFor  = 6 * time.Hour
	maxBytes = 64 << 20
	// itemOverhead is a generous size for what holds an item, and for a step.
	itemOverhead = 256

	maxListedSteps = 50
	maxListedItems = 5
)

// A Log has one environment's recent changes. It is safe for concurrent use, and its zero value is ready to use.
type Log struct {
	mu      sync.Mutex
	current *store.Snapshot // the server's data, or nil before there is any
	steps   []step          // oldest first
	bytes   int
	// earliest is the first time whose data is known, and limit says why.
	earliest time.Time
	limit    string
}

// A step is one change of the data. It never changes.
type step struct {
	at time.Time
	// replaced has the items as they were. One that the step created has no Object.
	replaced []pipeline.Item
	text     string
	bytes    int
}

// Record takes the pipeline's next snapshot. Calls must not overlap.
func (l *Log) Record(snapshot *store.Snapshot) {
	if snapshot.Provenance().Trust == 0 {
		return
	}
	data, s := snapshot.WithoutOverrides(), step{}
	if l.current != nil {
		s = stepBetween(l.current, data)
	}
	s.at = time.Now().UTC()

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil {
		l.earliest, l.limit = s.at, "this replica got its first flags then, and a restart keeps no history"
	}
	l.current = data
	if len(s.replaced) == 0 {
		return
	}
	if n := len(l.steps); n > 0 && !s.at.After(l.steps[n-1].at) {
		s.at = l.steps[n-1].at.Add(1) // a time names one step, whatever the clock does
	}
	l.steps, l.bytes = append(l.steps, s), l.bytes+s.bytes
	for s.at.Sub(l.steps[0].at) > keepFor {
		l.dropOldest(fmt.Sprintf("changes are kept for %.0f hours", keepFor.Hours()))
	}
	for l.bytes > maxBytes {
		l.dropOldest(fmt.Sprintf("the changes since then fill the %d MiB that are kept", maxBytes>>20))
	}
}

func (l *Log) dropOldest(why string) {
	oldest := l.steps[0]
	l.steps[0] = step{} // frees its items
	l.steps, l.bytes = l.steps[1:], l.bytes-oldest.bytes
	l.earliest, l.limit = oldest.at.Add(1), why
}

func stepBetween(before, after *store.Snapshot) step {
	s, names := step{bytes: itemOverhead}, []string(nil)
	for _, c := range after.Diff(before) {
		old, now := live(before, c.ID()), live(after, c.ID())
		if same(old, now) {
			continue
		}
		s.replaced = append(s.replaced, old)
		s.bytes += len(old.Key) + cap(old.Object) + itemOverhead
		if len(names) < maxListedItems {
			names = append(names, fmt.Sprintf("%s %s %s", redact.Cut(string(c.Kind), 100), redact.Cut(c.Key, 100), verb(old, now)))
		}
	}
	if more := len(s.replaced) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	s.text = strings.Join(names, ", ")
	s.bytes += len(s.text)
	return s
}

func verb(old, now pipeline.Item) string {
	switch {
	case old.Object == nil:
		return "created"
	case now.Object == nil:
		return "deleted"
	default:
		return "changed"
	}
}

// live returns an item with no Object if data does not have it.
func live(data *store.Snapshot, id pipeline.ItemID) pipeline.Item {
	if item, found := data.Get(id.Kind, id.Key); found {
		return item
	}
	return pipeline.Item{Kind: id.Kind, Key: id.Key}
}

// same also holds for an item that is only written differently, as all may be after a fallback.
func same(a, b pipeline.Item) bool {
	if a.Object == nil || b.Object == nil {
		return a.Object == nil && b.Object == nil
	}
	return label.Version(a) == label.Version(b) && label.SameContent(a.Object, b.Object)
}

// Report lists the latest changes.
func (l *Log) Report() statuspage.Undo {
	l.mu.Lock()
	defer l.mu.Unlock()
	report := statuspage.Undo{Earliest: l.earliest, Limit: l.limit, Count: len(l.steps), Changes: []statuspage.Undoable{}}
	if l.current == nil {
		report.Limit = errNoData.Error()
	}
	for _, s := range slices.Backward(l.steps[max(len(l.steps)-maxListedSteps, 0):]) {
		report.Changes = append(report.Changes, statuspage.Undoable{Time: s.at, Text: s.text})
	}
	return report
}

// asOf returns the data now, and the items that have changed since a time as they were then.
func (l *Log) asOf(since time.Time) (*store.Snapshot, map[pipeline.ItemID]pipeline.Item, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.current == nil:
		return nil, nil, errNoData
	case since.Before(l.earliest):
		return nil, nil, fmt.Errorf("the history reaches back only to %s: %s. Ask for that time, or ask another replica", l.earliest.Format(time.RFC3339Nano), l.limit)
	}
	items := map[pipeline.ItemID]pipeline.Item{}
	for _, s := range slices.Backward(l.steps) {
		if s.at.Before(since) {
			break
		}
		for _, old := range s.replaced {
			items[old.ID()] = old
		}
	}
	return l.current, items, nil
}
