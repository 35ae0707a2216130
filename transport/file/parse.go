package file

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

type section string

const (
	flags      section = "flags"
	flagValues section = "flagValues"
	segments   section = "segments"
)

// sectionNamed ignores case, as the official SDK does. It returns "" for a name
// of the user's own, such as one that holds YAML anchors, but refuses a near
// miss, whose flags would silently be left out.
func sectionNamed(name string, line int) (section, error) {
	stem := func(s string) string {
		return strings.TrimSuffix(strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(s)), "s")
	}
	for _, s := range []section{flags, flagValues, segments} {
		if strings.EqualFold(name, string(s)) {
			return s, nil
		}
		if withinATypo(stem(name), stem(string(s))) {
			return "", errorAt(line, fmt.Sprintf("the section %q should be spelt %q", name, s))
		}
	}
	return "", nil
}

// A document is one file, whichever its syntax.
type document struct {
	entries    []entry
	hasNames   bool
	hasSection bool
}

type entry struct {
	section section
	key     string
	line    int
	value   []byte // compact JSON
}

// check looks at no more of a flag or a segment than delivery reads.
func (e entry) check() error {
	var object map[string]json.RawMessage
	if json.Unmarshal(e.value, &object) != nil {
		return errorAt(e.line, fmt.Sprintf(`%.80q in %q must be an object (a plain value goes in "flagValues")`, e.key, e.section))
	}
	if version, given := object["version"]; given && json.Unmarshal(version, new(int)) != nil {
		return errorAt(e.line, fmt.Sprintf("the version of %.80q must be a whole number, with no quotes or point", e.key))
	}
	return nil
}

func errorAt(line int, problem string) error { return fmt.Errorf("line %d: %s", line, problem) }

func notAMapping(s section, line int) error {
	return errorAt(line, fmt.Sprintf("%q must map keys to values", s))
}

// parse makes one Full of the files' contents, unless they could not be read.
func (f files) parse(ctx context.Context, contents []bytes.Buffer, readErr error) (*pipeline.ChangeSet, error) {
	if readErr != nil {
		return nil, readErr
	}
	m := merger{places: map[itemID]string{}, bodies: map[section][]byte{}}
	room := budget{left: f.maxBytes, limit: f.maxBytes}
	for i, content := range contents {
		path := f.paths[i]
		doc, err := parseDocument(ctx, content.Bytes(), &room)
		if f.optional && errors.Is(err, errEmpty) {
			continue
		}
		if err == nil {
			err = m.add(path, doc)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w: %w", path, pipeline.ErrInvalidData, err)
		}
	}
	body := fmt.Appendf(nil, `{"flags":{%s},"segments":{%s}}`, m.bodies[flags], m.bodies[segments])
	outcome, err := protocol.DecodeFDv1Poll(bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(f.paths, ", "), err)
	}
	return outcome.Data, nil
}

var errEmpty = errors.New(`the file is empty, or all comments (for no flags, write {})`)

// A budget is what is left of MaxBytes for the files still to be parsed.
type budget struct{ left, limit int64 }

func parseDocument(ctx context.Context, raw []byte, room *budget) (doc document, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return doc, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return doc, errorAt(number, "not UTF-8 text: save the file as UTF-8")
		}
	}
	switch trimmed := bytes.TrimSpace(text); {
	case len(trimmed) == 0:
		return doc, errEmpty
	case trimmed[0] == '{':
		room.left -= int64(len(text))
		doc, err = parseJSON(text)
	default:
		doc, err = parseYAML(ctx, text, room)
	}
	if err == nil && doc.hasNames && !doc.hasSection {
		err = errors.New(`the file has no "flags", "flagValues" or "segments"`)
	}
	return doc, err
}

type itemID struct {
	segment bool
	key     string
}

// A merger gathers the files into the members of one FDv1 body.
type merger struct {
	places map[itemID]string
	bodies map[section][]byte
}

func (m *merger) add(path string, doc document) error {
	for _, e := range doc.entries {
		id := itemID{e.section == segments, e.key}
		if other, taken := m.places[id]; taken {
			return errorAt(e.line, fmt.Sprintf("the key %.80q in %q is also in %s", e.key, e.section, other))
		}
		m.places[id] = fmt.Sprintf("%q of %s, line %d", e.section, path, e.line)

		key := quote(nil, e.key)
		if e.section == flagValues {
			e.section = flags
			e.value = fmt.Appendf(nil, `{"key":%s,"version":1,"on":false,"variations":[%s],"offVariation":0,"fallthrough":{"variation":0}}`, key, e.value)
		} else if err := e.check(); err != nil {
			return err
		}
		body := m.bodies[e.section]
		if len(body) > 0 {
			body = append(body, ',')
		}
		m.bodies[e.section] = append(append(append(body, key...), ':'), e.value...)
	}
	return nil
}

func quote(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // invalid UTF-8 is replaced
	return dst
}
