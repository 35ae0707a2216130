package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func TestOverrides(t *testing.T) {
	base := new(store.Snapshot).Apply(pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: []pipeline.Change{put("a", 9, "1"), put("b", 9, "1")}, Selector: pipeline.Selector{State: "s"},
	})
	overrides := snapshotOf(put("a", 0, "2"), put("c", 0, "2"))
	s := base.WithOverrides(overrides)

	assert.Equal(t, []pipeline.Change{put("a", 0, "2"), put("b", 9, "1"), put("c", 0, "2")}, s.Diff(nil))
	assert.Equal(t, 3, s.Len())
	assert.Zero(t, s.Selector())
	assert.Same(t, overrides, s.Overrides())
	assert.Same(t, base, s.WithoutOverrides())
	assert.Equal(t, []pipeline.Change{put("a", 9, "1"), put("b", 9, "1")}, base.Diff(nil))

	assert.Same(t, base, s.WithOverrides(nil))
	assert.Same(t, base, s.WithOverrides(snapshotOf()))
	assert.Equal(t, []pipeline.Change{put("b", 0, "3")}, s.WithOverrides(snapshotOf(put("b", 0, "3"))).Diff(base))
	assert.Zero(t, base.Overrides().Len())
}

func TestOriginIsThatOfTheFirstArrival(t *testing.T) {
	first, second := store.Origin{Source: "cache", Since: time.Unix(1, 0)}, store.Origin{Source: "poll", Since: time.Unix(2, 0)}
	s := new(store.Snapshot).
		ApplyFrom(set(pipeline.Full, put("same", 1, "1"), put("bytes", 1, "1"), put("version", 1, "1")), first).
		ApplyFrom(set(pipeline.Full, put("same", 1, "1"), put("bytes", 1, "2"), put("version", 2, "1")), second).
		Apply(set(pipeline.Partial, put("plain", 1, "1")))
	for key, want := range map[string]store.Origin{"same": first, "bytes": second, "version": second, "plain": {}, "absent": {}} {
		got, known := s.Origin(pipeline.KindFlag, key)
		assert.Equal(t, want, got, key)
		assert.Equal(t, want.Source != "", known, key)
	}
}
