package undo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/overlay"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

var errNoData = errors.New("this replica has no flags yet")

var sections = map[pipeline.Kind]string{pipeline.KindFlag: "flags", pipeline.KindSegment: "segments"}

// A note tells the operator what the file does. Flag files ignore a name that starts with x-.
type note struct {
	Since    time.Time `json:"since"`
	Restored []string  `json:"restored"`
	// LeftOut has the items that cannot be overrides, each with the reason.
	LeftOut []string `json:"leftOut,omitempty"`
	// Created items stay, since an override deletes nothing, and new code may need them.
	Created []string `json:"createdSinceAndStaying,omitempty"`
	// Carried has the entries of the file that this one will replace.
	Carried []string `json:"overridesCarriedOver,omitempty"`
}

// File returns overrides, as JSON, that put the items changed or deleted since a time back as they
// were. It fails if that is not known, or if no item differs.
func (l *Log) File(ctx context.Context, since time.Time, inForce InForce) ([]byte, error) {
	data, former, err := l.asOf(since)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(former, func(id pipeline.ItemID, old pipeline.Item) bool { return same(old, live(data, id)) })
	if len(former) == 0 {
		return nil, fmt.Errorf("nothing to undo: the flags are as they were at %s", since.UTC().Format(time.RFC3339))
	}

	n, entries := note{Since: since.UTC(), Restored: []string{}}, map[string][][]byte{}
	for _, id := range slices.SortedFunc(maps.Keys(former), pipeline.ItemID.Compare) {
		if former[id].Object == nil {
			n.Created = append(n.Created, nameOf(id))
		} else if inForce.hasWhole(id) {
			n.LeftOut = append(n.LeftOut, nameOf(id)+": it is overridden already, and that stays")
		} else if entry, err := entryOf(ctx, former[id], data); err != nil {
			n.LeftOut = append(n.LeftOut, fmt.Sprintf("%s: %v", nameOf(id), err))
		} else {
			n.Restored, entries[sections[id.Kind]] = append(n.Restored, nameOf(id)), append(entries[sections[id.Kind]], entry)
		}
	}
	for _, c := range inForce.Replaced {
		section, value := sections[c.Kind], c.Object
		if plain, isValue := label.Value(c.Item); isValue {
			section, value = "flagValues", []byte(plain)
		}
		key, _ := json.Marshal(c.Key) // text always marshals
		n.Carried, entries[section] = append(n.Carried, nameOf(c.ID())), append(entries[section], fmt.Appendf(nil, "\n    %s:%s", key, []byte(value)))
	}

	content, err := json.MarshalIndent(n, "  ", "  ")
	content = append([]byte("{\n  \"x-undo\": "), content...)
	for _, section := range []string{"flagValues", "flags", "segments"} {
		content = fmt.Appendf(content, ",\n  %q: {%s\n  }", section, bytes.Join(entries[section], []byte(",")))
	}
	return redact.EscapeControls(append(content, "\n}\n"...)), errors.Join(err, ctx.Err())
}

func nameOf(id pipeline.ItemID) string { return string(id.Kind) + " " + id.Key }

// entryOf returns an item's line in the file, if the pipeline would take it as an override of data.
func entryOf(ctx context.Context, item pipeline.Item, data *store.Snapshot) ([]byte, error) {
	section := sections[item.Kind]
	if section == "" || !utf8.ValidString(item.Key) {
		return nil, errors.New("a flag file cannot hold it")
	}
	// Decoding drops a repeated name, which SDKs accept and flag files do not.
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(item.Object))
	decoder.UseNumber() // keeps every digit
	if err := decoder.Decode(&object); err != nil {
		return nil, err
	}
	alone, err := json.Marshal(map[string]map[string]any{item.Key: object})
	if err != nil {
		return nil, err
	}
	set, err := readOverrides(ctx, fmt.Appendf(nil, "{%q:%s}", section, alone))
	if err != nil {
		return nil, fmt.Errorf("as an override: %w", err)
	}
	var check overlay.Overlay
	check.Update(new(store.Snapshot).Apply(set), data)
	return append([]byte("\n    "), alone[1:len(alone)-1]...), check.Refusal
}
