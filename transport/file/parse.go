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

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// parse makes one Full of the files' contents.
func (f files) parse(ctx context.Context, req pipeline.Request, contents [][]byte) (*pipeline.ChangeSet, error) {
	all := collector{log: cmp.Or(req.Logger, slog.Default()), firstWins: f.FirstWins, strict: req.Overrides, places: map[pipeline.ItemID]place{}}
	room := f.MaxBytes
	for i, content := range contents {
		doc, err := decode(ctx, content, room)
		if err == nil {
			doc.path = f.Paths[i]
			room -= doc.size
			err = all.addDocument(&doc)
		}
		if err != nil && (!f.Optional || !errors.Is(err, errEmpty)) {
			return nil, fmt.Errorf("%s: %w: %w", f.Paths[i], pipeline.ErrInvalidData, err)
		}
	}
	slices.SortFunc(all.items, func(a, b pipeline.Change) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key)) })
	return &pipeline.ChangeSet{Intent: pipeline.Full, Changes: all.items}, nil
}

// A collector gathers the items of all the files.
type collector struct {
	log       *slog.Logger
	firstWins bool
	strict    bool // refuse an item that an SDK cannot parse or serve
	places    map[pipeline.ItemID]place
	items     []pipeline.Change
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
		section, err := sectionNamed(name)
		if err != nil {
			return errorAt(at.line(), "%w", err)
		}
		if section == "" {
			if !asideName.MatchString(name) {
				ignored = append(ignored, name)
			}
			continue
		}
		hasSection = true
		var members map[string]jsontext.Value
		if json.Unmarshal(doc.top[name], &members, lenient) != nil {
			return errorAt(at.line(), "%q must map keys to values", section)
		}
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if slices.Contains([]string{flags, flagValues, segments}, key) && members[key].Kind() == '{' {
				c.log.Warn("taking a section's name for a key in a flag file: it may be indented by mistake", "path", doc.path, "name", key, "under", section)
			}
			if err := c.add(section, key, members[key], at.under(key)); err != nil {
				return errorAt(at.under(key).line(), "%.80q in %q %w", key, section, err)
			}
		}
	}
	switch {
	case len(ignored) > 0 && hasSection:
		c.log.Warn("ignoring a top-level name in a flag file: indent it if it is a flag, or else start it with x-",
			"path", doc.path, "name", fmt.Sprintf("%.80q", ignored[0]), "count", len(ignored))
	case len(ignored) > 0:
		return errors.New(`the file has no "flags", "flagValues" or "segments": put the flags under one of them`)
	case len(doc.top) > 0 && !hasSection:
		return errEmpty
	}
	return nil
}

func (c *collector) add(section, key string, value jsontext.Value, at place) error {
	id := pipeline.ItemID{Kind: pipeline.KindFlag, Key: key}
	if section == segments {
		id.Kind = pipeline.KindSegment
	}
	var head struct {
		Version int            `json:"version"`
		Deleted jsontext.Value `json:"deleted"`
	}
	switch kind := value.Kind(); {
	case section == flagValues:
	case kind != '{' && kind != 'n':
		return errors.New(`must be an object (a plain value goes in "flagValues")`)
	case json.Unmarshal(value, &head, lenient) != nil:
		return errors.New("must have a whole number as its version, with no quotes or point")
	}

	first, taken := c.places[id]
	if taken && (!c.firstWins || first.doc == at.doc) {
		return fmt.Errorf("is also in %s, line %d", first.doc.path, first.line())
	} else if taken {
		return nil
	}
	c.places[id] = at

	// One spelling for spaces and escapes, so that reformatting changes no flag.
	value, err := jsontext.AppendFormat(nil, value, lenient)
	var fault error
	switch {
	case err != nil:
		return err
	case section == flagValues:
		c.items = append(c.items, store.FlagValue(key, []byte(value)))
		fault = checkValue(value)
	case value.Kind() != 'n' && string(head.Deleted) != "true":
		value, fault = whole(id, value)
		c.items = append(c.items, pipeline.Put(id.Kind, key, head.Version, []byte(value)))
		if c.strict && fault == nil {
			fault = checkServable(id, value)
		}
	}
	if c.strict && fault != nil {
		return fmt.Errorf("is refused: %w", fault)
	}
	return nil
}
