package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/internal/overlay"
	"github.com/flagpipe/flagpipe/internal/schema"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A collector gathers the items of all the files.
type collector struct {
	log       *slog.Logger
	firstWins bool
	overrides bool // refuse what would be ignored, and an item that an SDK cannot parse or serve
	dated     bool // the one file's record counts
	room      int64
	places    map[entry]place
	items     map[pipeline.ItemID]pipeline.Change
	datedCopy *pipeline.ChangeSet // in place of items
}

func newCollector(log *slog.Logger, maxBytes int64) *collector {
	return &collector{log: cmp.Or(log, slog.Default()), room: maxBytes, places: map[entry]place{}, items: map[pipeline.ItemID]pipeline.Change{}}
}

func (c *collector) addFile(ctx context.Context, path string, content []byte) error {
	doc, err := decode(ctx, content, c.room)
	if err != nil {
		return err
	}
	doc.path = path
	c.room -= doc.size
	if c.dated {
		c.datedCopy, err = doc.datedCopy()
		if c.datedCopy != nil || err != nil {
			return err
		}
	}
	return c.addDocument(&doc)
}

func (c *collector) full() *pipeline.ChangeSet {
	byID := func(a, b pipeline.Change) int { return a.ID().Compare(b.ID()) }
	return cmp.Or(c.datedCopy, &pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: slices.SortedFunc(maps.Values(c.items), byID), Provenance: unconfirmed,
	})
}

// An entry is a key in a section.
type entry struct{ section, key string }

func (e entry) id() pipeline.ItemID {
	if e.section == segments {
		return pipeline.ItemID{Kind: pipeline.KindSegment, Key: e.key}
	}
	return pipeline.ItemID{Kind: pipeline.KindFlag, Key: e.key}
}

// twin is the other entry that can name the same flag. A segment has none.
func (e entry) twin() entry {
	switch e.section {
	case flags:
		return entry{flagValues, e.key}
	case flagValues:
		return entry{flags, e.key}
	default:
		return entry{}
	}
}

// A place is where a key was written.
type place struct {
	doc  *document
	name jsontext.Pointer
}

func (p place) line() int              { return p.doc.line(p.name) }
func (p place) under(key string) place { return place{p.doc, p.name.AppendToken(key)} }

func (c *collector) addDocument(doc *document) error {
	var hasSection bool
	var ignored []string
	for _, name := range slices.Sorted(maps.Keys(doc.top)) {
		at := place{doc: doc}.under(name)
		switch section, err := sectionNamed(name); {
		case err != nil:
			return errorAt(at.line(), "%w", err)
		case section != "":
			hasSection = true
			if err := c.addSection(section, doc.top[name], at); err != nil {
				return err
			}
		case !schema.IsAside(name):
			ignored = append(ignored, name)
		}
	}
	switch {
	case len(ignored) > 0 && !hasSection:
		return errors.New(`the file has no "flags", "flagValues" or "segments": put the flags under one of them`)
	case len(ignored) > 0 && c.overrides: // nothing tells a note or an anchor from an override that has lost its indentation
		return errorAt(place{doc: doc}.under(ignored[0]).line(), "%.80q is in no section: indent it if it is an override, or else start it with x-", ignored[0])
	case len(ignored) > 0:
		c.log.Warn("ignoring a top-level name in a flag file: indent it if it is a flag, or else start it with x-",
			"path", doc.path, "name", fmt.Sprintf("%.80q", ignored[0]), "count", len(ignored))
	case len(doc.top) > 0 && !hasSection:
		return errEmpty
	}
	return nil
}

func (c *collector) addSection(section string, content jsontext.Value, at place) error {
	var members map[string]jsontext.Value
	if json.Unmarshal(content, &members, lenient) != nil {
		return errorAt(at.line(), "%q must map keys to values", section)
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if slices.Contains([]string{flags, flagValues, segments}, key) && members[key].Kind() == '{' {
			if c.overrides && section != flags { // there it is refused unless it is a real flag
				return errorAt(at.under(key).line(), "the section %q is inside %q: remove its indentation", key, section)
			}
			c.log.Warn("taking a section's name for a key in a flag file: it may be indented by mistake", "path", at.doc.path, "name", key, "under", section)
		}
		if err := c.add(entry{section, key}, members[key], at.under(key)); err != nil {
			return errorAt(at.under(key).line(), "%.80q in %q %w", key, section, err)
		}
	}
	return nil
}

func (c *collector) add(e entry, value jsontext.Value, at place) error {
	for _, other := range []entry{e, e.twin()} {
		switch first, taken := c.places[other]; {
		case !taken:
		case c.firstWins && first.doc != at.doc:
			return nil
		case other == e || !c.overrides:
			return fmt.Errorf("is also in %s, line %d", first.doc.path, first.line())
		}
	}
	c.places[e] = at

	// One spelling for spaces and escapes, so that reformatting changes no flag.
	value, err := jsontext.AppendFormat(nil, value, lenient)
	if err != nil {
		return err
	}
	if e.section != flagValues {
		return c.addWhole(e.id(), value, at.doc)
	}
	if fault := schema.CheckValue(value); fault != nil && c.overrides {
		return refusal(fault)
	}
	return c.put(store.FlagValue(e.key, []byte(value)), true)
}

func refusal(fault error) error { return fmt.Errorf("is refused: %w", fault) }

func (c *collector) addWhole(id pipeline.ItemID, object jsontext.Value, doc *document) error {
	var head struct {
		Version float64        `json:"version"`
		Deleted jsontext.Value `json:"deleted"`
	}
	err := json.Unmarshal(object, &head, lenient)
	switch kind, deleted := object.Kind(), string(head.Deleted) == "true"; {
	case kind != '{' && kind != 'n':
		return errors.New(`must be an object (a plain value goes in "flagValues")`)
	case err != nil || !schema.IsWholeNumber(head.Version):
		return errors.New("must have a whole number as its version, with no quotes")
	case c.overrides && (deleted || kind == 'n' && !c.firstWins): // a null can hide a later file's override
		return refusal(errors.New(`an override cannot delete: give the flag a value in "flagValues", or remove the entry to lift it`))
	case deleted || kind == 'n':
		return nil
	}

	object, fault := schema.Fill(id, object)
	if _, hasValue := c.items[id]; c.overrides && fault == nil && !hasValue {
		fault = checkServable(id, object)
	}
	if fault != nil && (c.overrides || schema.IsMisspelt(fault) && !doc.isUnedited()) {
		return refusal(fault)
	}
	return c.put(pipeline.Put(id.Kind, id.Key, int(head.Version), []byte(object)), false)
}

// put merges a value with the whole flag of the same key, as it would be with the server's.
func (c *collector) put(item pipeline.Change, isValue bool) error {
	if twin, found := c.items[item.ID()]; found {
		value, flag := twin, item
		if isValue {
			value, flag = item, twin
		}
		if err := overlay.CheckType(value.Item, flag.Item); err != nil {
			return fmt.Errorf("is in both sections, and %w", err)
		}
		item.Item, _ = snapshotOf(flag).WithOverrides(snapshotOf(value)).Get(item.Kind, item.Key)
	}
	c.items[item.ID()] = item
	return nil
}

func snapshotOf(item pipeline.Change) *store.Snapshot {
	return new(store.Snapshot).Apply(pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{item}})
}
