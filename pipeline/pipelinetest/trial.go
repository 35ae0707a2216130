package pipelinetest

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A trial is one fixture, and what has been published to it.
type trial struct {
	Fixture
	found findings

	published    map[pipeline.ItemID]pipeline.Item
	version      int
	copyDate     time.Time // if set, what is published is an old copy with this date
	hadOutage    bool
	mayReconnect bool // a restore or a burst may end an attempt
	caughtUp     bool // some follower has had all that was published
	attempts     []*attempt
}

func newTrial(f Fixture, found findings) *trial {
	f.Timeout = cmp.Or(f.Timeout, 10*time.Second)
	return &trial{Fixture: f, found: found, published: map[pipeline.ItemID]pipeline.Item{}}
}

func (t *trial) run(c check) error {
	defer func() {
		for _, a := range t.attempts {
			a.release()
		}
	}()
	if c.prepare != nil {
		if err := c.prepare(t); err != nil {
			return err
		}
	}
	if err := t.publish("a", "b"); err != nil {
		return err
	}
	return c.run(t)
}

func (t *trial) kinds() []pipeline.Kind {
	if t.FlagsOnly {
		return []pipeline.Kind{pipeline.KindFlag}
	}
	return []pipeline.Kind{pipeline.KindFlag, pipeline.KindSegment}
}

// publish gives each key a new version, in every kind.
func (t *trial) publish(keys ...string) error {
	for _, key := range keys {
		for _, kind := range t.kinds() {
			if err := t.put(t.nextItem(kind, key)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trial) nextItem(kind pipeline.Kind, key string) pipeline.Item {
	t.version++
	return sampleItem(kind, key, t.version)
}

func (t *trial) put(item pipeline.Item) error {
	t.published[item.ID()] = item
	return t.handToFixture(item)
}

func (t *trial) handToFixture(item pipeline.Item) (err error) {
	item.Object = bytes.Clone(item.Object)
	if t.PublishAt == nil {
		err = t.Publish(item)
	} else {
		err = t.PublishAt(item, cmp.Or(t.copyDate, time.Now()))
	}
	if err != nil {
		return fmt.Errorf("the fixture failed to publish a %s: %w", item.Kind, err)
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

// delete does nothing if the fixture cannot delete, or has no such item.
func (t *trial) delete(kind pipeline.Kind, key string) error {
	id := pipeline.ItemID{Kind: kind, Key: key}
	if _, there := t.published[id]; !there || t.DeleteItem == nil {
		return nil
	}
	t.version++
	delete(t.published, id)
	if err := t.DeleteItem(id, t.version); err != nil {
		return fmt.Errorf("the fixture's DeleteItem failed: %w", err)
	}
	return nil
}

// A change is a step of a check, named for the error if the source misses it.
type change struct {
	name string
	make func() error
}

func (t *trial) puts() []change {
	return []change{
		{"a change", func() error { return t.publish("a") }},
		{"an addition", func() error { return t.publish("c") }},
	}
}

// deletions each leave an item of the other kind under the same key.
func (t *trial) deletions() []change {
	return []change{
		{"the deletion of a flag", func() error { return t.delete(pipeline.KindFlag, "b") }},
		{"the deletion of a segment", func() error { return t.delete(pipeline.KindSegment, "a") }},
	}
}
