package undo_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/undo"
	"github.com/flagpipe/flagpipe/internal/overlay"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

// A history is a log, and the data that it follows.
type history struct {
	undo.Log
	data *store.Snapshot
}

func begin(items ...pipeline.Change) *history {
	h := &history{data: &store.Snapshot{}}
	h.push(items...)
	return h
}

// push applies changes a minute after the last, and returns when.
func (h *history) push(changes ...pipeline.Change) time.Time {
	time.Sleep(time.Minute)
	h.data = h.data.Apply(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: changes, Provenance: pipeline.Provenance{Trust: pipeline.Firsthand}})
	h.Record(h.data)
	return time.Now()
}

type note struct{ Restored, LeftOut, CreatedSinceAndStaying []string }

// undo returns the data with the file in force, which must be valid as overrides.
func (h *history) undo(t *testing.T, since time.Time) (*store.Snapshot, note) {
	content, err := h.File(t.Context(), since, undo.InForce{})
	require.NoError(t, err)
	assert.NotRegexp(t, "[\u009b\u202e\x1b]", string(content))
	set, err := file.Read(t.Context(), bytes.NewReader(content), file.ReadOptions{Overrides: true})
	require.NoError(t, err)
	var o overlay.Overlay
	o.Update((&store.Snapshot{}).Apply(set), h.data)
	require.NoError(t, o.Refusal)
	var top struct {
		Note note `json:"x-undo"`
	}
	require.NoError(t, json.Unmarshal(content, &top))
	return h.data.WithOverrides(o.Accepted), top.Note
}

func put(kind pipeline.Kind, key string, version int, fields string) pipeline.Change {
	quoted, _ := json.Marshal(key)
	return pipeline.Put(kind, key, version, fmt.Appendf(nil, `{"key":%s,"version":%d,%s}`, quoted, version, fields))
}

func flag(key string, version int, value string) pipeline.Change {
	return put(pipeline.KindFlag, key, version, `"offVariation":0,"variations":[`+value+`]`)
}

func object(data *store.Snapshot, kind pipeline.Kind, key string) string {
	item, _ := data.Get(kind, key)
	return string(item.Object)
}

func TestChangedAndDeletedItemsGoBackAndCreatedOnesStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := begin(flag("twice", 1, "1"), flag("earlier", 1, "1"), flag("gone", 1, "1"), put(pipeline.KindSegment, "beta", 1, `"included":["ada"]`))
		h.push(flag("earlier", 2, "2"))
		bad := h.push(flag("twice", 2, "2"), pipeline.Delete(pipeline.KindFlag, "gone", 2), flag("new", 1, "1"), flag("brief", 1, "1"))
		h.push(flag("twice", 3, "3"), flag("new", 2, "2"), pipeline.Delete(pipeline.KindFlag, "brief", 2), put(pipeline.KindSegment, "beta", 2, `"included":[]`))
		time.Sleep(24 * time.Hour) // an outage expires nothing

		data, n := h.undo(t, bad)
		assert.Equal(t, note{
			Restored: []string{"flag gone", "flag twice", "segment beta"}, CreatedSinceAndStaying: []string{"flag new"},
		}, n)
		for key, value := range map[string]string{"twice": "1", "gone": "1", "earlier": "2", "new": "2"} {
			assert.Contains(t, object(data, pipeline.KindFlag, key), `"variations":[`+value+`]`, key)
		}
		assert.Contains(t, object(data, pipeline.KindSegment, "beta"), `"included":["ada"]`)
		assert.Equal(t, "flag brief created, flag gone deleted, flag new created, flag twice changed", h.Report().Changes[1].Text)
	})
}

func TestTheFileIsValidWhateverTheOldItemsWereLike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const odd = "\"\x1b\u009b\u202e"
		old := []pipeline.Change{
			flag(odd, 1, "9007199254740993"),
			put(pipeline.KindFlag, "repeats", 1, `"offVariation":0,"variations":[0],"variations":[1],"salt":"`+"\xff"+`\ud800"`),
			flag("text", 1, `"on"`),
			flag("\xff", 1, "1"),
			put(pipeline.KindFlag, "no value", 1, `"variations":[1]`),
			put(pipeline.KindFlag, "tombstone", 1, `"deleted":true`),
			put(pipeline.KindFlag, "unparsable", 1, `"rules":5`),
			pipeline.Put(pipeline.KindFlag, "scalar", 1, []byte("5")),
			pipeline.Put(pipeline.KindFlag, "null", 1, []byte("null")),
			put("other", "kind", 1, `"x":1`),
		}
		h := begin(old...)
		var changes []pipeline.Change
		for _, c := range old {
			changes = append(changes, put(c.Kind, c.Key, 2, `"offVariation":0,"variations":[2]`))
		}
		data, n := h.undo(t, h.push(changes...))
		assert.Equal(t, []string{"flag " + odd, "flag repeats"}, n.Restored)
		assert.Equal(t, 2, data.Overrides().Len())
		assert.Contains(t, object(data, pipeline.KindFlag, odd), "[9007199254740993]")
		assert.Len(t, n.LeftOut, len(old)-2)
		assert.Regexp(t, `flag no value: .*no "offVariation"(?s:.*)flag text: .*its value is text`, strings.Join(n.LeftOut, "\n"))
	})
}

func TestAnOverrideAndAnotherSpellingAreNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := begin(flag("a", 1, "1"))
		since := h.push(put(pipeline.KindFlag, "a", 1, `"variations":[1],"offVariation":0,"rules":[]`))
		h.Record(h.data.WithOverrides(begin(flag("a", 9, "9")).data))
		assert.Empty(t, h.Report().Changes)
		_, err := h.File(t.Context(), since, undo.InForce{})
		assert.ErrorContains(t, err, "as they were")
	})
}

func TestItSaysHowFarBackItReaches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var empty undo.Log
		empty.Record(&store.Snapshot{})
		_, err := empty.File(t.Context(), time.Now(), undo.InForce{})
		require.ErrorContains(t, err, "no flags yet")

		h := begin(flag("a", 0, "0"))
		for minute := 1; minute <= 7*60; minute++ {
			h.push(flag("a", minute, fmt.Sprint(minute)))
		}
		data, _ := h.undo(t, time.Now().Add(-6*time.Hour))
		assert.Contains(t, object(data, pipeline.KindFlag, "a"), `"variations":[59]`)
		_, err = h.File(t.Context(), time.Now().Add(-6*time.Hour-time.Minute), undo.InForce{})
		require.ErrorContains(t, err, "kept for 6 hours")
		assert.Len(t, h.Report().Changes, 50)
	})
}

func TestMemoryIsBounded(t *testing.T) {
	inUse := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		large, before := `"`+strings.Repeat("x", 1<<20)+`"`, inUse()
		h := begin(flag("a", 0, large))
		first := time.Now()
		for version := 1; version < 100; version++ {
			h.push(flag("a", version, large))
		}
		assert.Less(t, inUse()-before, 66<<20, "the bound, and the current data")
		_, err := h.File(t.Context(), first, undo.InForce{})
		require.ErrorContains(t, err, "fill the 64 MiB")
		_, n := h.undo(t, time.Now().Add(-time.Hour))
		assert.Equal(t, []string{"flag a"}, n.Restored)
	})
}
