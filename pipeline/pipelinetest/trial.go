package pipelinetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A trial is one fixture, and what has been published to it.
type trial struct {
	Fixture
	published map[pipeline.ItemID]pipeline.Item
	version   int
	attempts  []*attempt
}

// publish gives each key a new version, in every kind.
func (t *trial) publish(keys ...string) error {
	if t.published == nil {
		t.published = map[pipeline.ItemID]pipeline.Item{}
	}
	for _, key := range keys {
		for _, kind := range append([]pipeline.Kind{pipeline.KindFlag}, t.OtherKinds...) {
			t.version++
			item := sampleItem(kind, key, t.version)
			t.published[item.ID()] = item
			item.Object = bytes.Clone(item.Object)
			if err := t.Publish(item); err != nil {
				return fmt.Errorf("the fixture's Publish failed: %w", err)
			}
		}
	}
	return nil
}

// sampleItem has every field that an SDK requires, so that a source has none to fill in.
func sampleItem(kind pipeline.Kind, key string, version int) pipeline.Item {
	format := `{"key":%q,"version":%d,"included":["user-%[2]d"],"excluded":[],"includedContexts":[],"excludedContexts":[],` +
		`"rules":[],"salt":"","deleted":false}`
	if kind == pipeline.KindFlag {
		format = `{"key":%q,"version":%d,"on":false,"variations":[%[2]d],"offVariation":0,"fallthrough":{"variation":0},` +
			`"prerequisites":[],"targets":[],"contextTargets":[],"rules":[],"salt":"","trackEvents":false,"trackEventsFallthrough":false,"deleted":false}`
	}
	return pipeline.Item{Kind: kind, Key: key, Version: version, Object: fmt.Appendf(nil, format, key, version)}
}

// delete does nothing if the fixture cannot delete.
func (t *trial) delete(key string, kinds ...pipeline.Kind) error {
	if t.DeleteItem == nil {
		return nil
	}
	for _, kind := range kinds {
		id := pipeline.ItemID{Kind: kind, Key: key}
		t.version++
		if err := t.DeleteItem(id, t.version); err != nil {
			return fmt.Errorf("the fixture's DeleteItem failed: %w", err)
		}
		delete(t.published, id)
	}
	return nil
}

// runThroughChanges follows one attempt through each kind of change.
func (t *trial) runThroughChanges() (*attempt, error) {
	a := t.start(pipeline.Selector{})
	for _, step := range []struct {
		name string
		take func() error
	}{
		{"at the start", func() error { return nil }},
		{"after a change", func() error { return t.publish("a") }},
		{"after an addition", func() error { return t.publish("c") }},
		{"after a deletion", func() error { return t.delete("b", pipeline.KindFlag) }},
		{"after a deletion in the other kinds", func() error { return t.delete("a", t.OtherKinds...) }},
	} {
		if err := step.take(); err != nil {
			return a, err
		}
		if err := a.catchUp(); err != nil {
			return a, fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return a, nil
}

// cleanUp receives, to free a source that is stuck in a bare send.
func (t *trial) cleanUp() {
	for _, a := range t.attempts {
		a.cancel()
		for out, timeout := a.out, time.After(stopWithin); timeout != nil; {
			select {
			case _, open := <-out:
				if !open {
					out = nil
				}
			case <-a.returned:
				timeout = nil
			case <-timeout:
				timeout = nil
			}
		}
	}
}

// An attempt is one call of Run, and the store that its results add up to.
type attempt struct {
	trial    *trial
	label    string // marks its goroutines
	cancel   context.CancelFunc
	out      chan pipeline.Result
	returned chan struct{}
	err      error // Run's, once returned is closed

	items      map[pipeline.ItemID]pipeline.Item
	selector   pipeline.Selector
	handedOver []handover
}

func (t *trial) start(selector pipeline.Selector) *attempt {
	ctx, cancel := context.WithCancel(context.Background())
	a := &attempt{
		trial: t, label: rand.Text(), cancel: cancel, selector: selector,
		out: make(chan pipeline.Result), returned: make(chan struct{}), items: map[pipeline.ItemID]pipeline.Item{},
	}
	t.attempts = append(t.attempts, a)
	go pprof.Do(ctx, pprof.Labels("pipelinetest", a.label), func(ctx context.Context) {
		defer close(a.returned)
		defer func() {
			if value := recover(); value != nil {
				a.err = fmt.Errorf("panic: %v", value)
			}
		}()
		a.err = t.Source.Run(ctx, pipeline.Request{Selector: selector, Logger: slog.New(slog.DiscardHandler)}, a.out)
	})
	return a
}

// stop cancels the attempt, and reports whether it returned in time.
func (a *attempt) stop() bool {
	a.cancel()
	select {
	case <-a.returned:
		return true
	case <-time.After(stopWithin):
		return false
	}
}

func (a *attempt) nextData() (*pipeline.ChangeSet, error) {
	return a.nextDataBefore(time.After(a.trial.Timeout))
}

func (a *attempt) nextDataBefore(timeout <-chan time.Time) (*pipeline.ChangeSet, error) {
	late := fmt.Errorf("the published items had not arrived after %v", a.trial.Timeout)
	for err := late; ; {
		select {
		case r, open := <-a.out:
			switch {
			case !open:
				return nil, errors.New("the channel was closed")
			case r.Data != nil:
				return r.Data, nil
			case r.Err != nil:
				err = fmt.Errorf("%w; the last error was: %w", late, r.Err)
			}
		case <-a.returned:
			return nil, fmt.Errorf("Run returned (%v) before the published items arrived", a.err) //nolint:errorlint // it may be nil
		case <-timeout:
			return nil, err
		}
	}
}

// catchUp receives until the store equals what has been published.
func (a *attempt) catchUp() error {
	timeout := time.After(a.trial.Timeout)
	for differences := a.differences(); differences != ""; differences = a.differences() {
		set, err := a.nextDataBefore(timeout)
		if err == nil {
			err = a.apply(set)
		}
		if err != nil {
			return fmt.Errorf("%w (%s)", err, differences)
		}
	}
	return nil
}

// differences describes how the store differs from what has been published.
func (a *attempt) differences() string {
	var found []string
	for id, want := range a.trial.published {
		if got, held := a.items[id]; !held {
			found = append(found, fmt.Sprintf("the %s %q is missing", id.Kind, id.Key))
		} else if !sameItem(got, want) {
			found = append(found, fmt.Sprintf("the %s %q has another version or JSON", id.Kind, id.Key))
		}
	}
	for id := range a.items {
		if _, wanted := a.trial.published[id]; !wanted {
			found = append(found, fmt.Sprintf("the %s %q should not be there", id.Kind, id.Key))
		}
	}
	slices.Sort(found)
	return strings.Join(found, ", ")
}

func (a *attempt) apply(set *pipeline.ChangeSet) error {
	h := handover{sent: set, asSent: *set}
	h.asSent.Changes = slices.Clone(set.Changes)
	for i := range h.asSent.Changes {
		h.asSent.Changes[i].Object = bytes.Clone(set.Changes[i].Object)
	}
	a.handedOver = append(a.handedOver, h)

	switch set.Intent {
	case pipeline.None:
		return nil
	case pipeline.Full:
		clear(a.items)
	case pipeline.Partial:
	default:
		return errors.New("a change set has no valid intent")
	}
	a.selector = set.Selector
	for _, c := range h.asSent.Changes {
		switch {
		case c.Kind == "" || !c.Deleted && !json.Valid(c.Object):
			return fmt.Errorf("the change to %q lacks a kind, or its object is not JSON", c.Key)
		case c.Kind != pipeline.KindFlag && !slices.Contains(a.trial.OtherKinds, c.Kind):
		case c.Deleted:
			delete(a.items, c.ID())
		default:
			a.items[c.ID()] = c.Item
		}
	}
	return nil
}

// goroutines returns the stacks of those that carry the attempt's profiler
// label, which every goroutine inherits from the one that started it.
func (a *attempt) goroutines() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	stacks := strings.Split(profile.String(), "\n\n")
	return strings.Join(slices.DeleteFunc(stacks, func(s string) bool { return !strings.Contains(s, a.label) }), "\n\n")
}

type handover struct {
	sent   *pipeline.ChangeSet
	asSent pipeline.ChangeSet // a deep copy
}

func (h handover) intact() bool { return reflect.DeepEqual(*h.sent, h.asSent) }

func sameItem(a, b pipeline.Item) bool {
	var x, y any
	return a.Version == b.Version && json.Unmarshal(a.Object, &x) == nil && json.Unmarshal(b.Object, &y) == nil && reflect.DeepEqual(x, y)
}
