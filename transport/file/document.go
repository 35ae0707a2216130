package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const noBreakSpace = "\u00a0"

var (
	errNoBreakSpace = errors.New("a no-break space (U+00A0), as pasted from a web page or a chat: type a plain space in its place")

	errEmpty = errors.New("the file is empty, but for any comments and anchors (for no flags, write {})")

	// What is meant as JSON is not tried as YAML, which would read a comment or a
	// misspelt true as text.
	startsAsJSON  = regexp.MustCompile(`^\s*(?:\{\s*["/]|/[/*])`)
	trailingComma = regexp.MustCompile(`^,\s*[]}]`)
	// A server can send half a surrogate pair, and dump writes it out.
	lenient = jsontext.AllowInvalidUTF8(true)
)

// A document is one file as JSON, whichever its syntax.
type document struct {
	path   string
	top    map[string]jsontext.Value
	size   int64
	line   func(jsontext.Pointer) int // of a top-level name, or of a key under one
	record func() (record, error)     // checked when first wanted
}

// isUnedited means that [Write] made the document, so its fields are as a server spelt them.
func (d *document) isUnedited() bool {
	_, err := d.record()
	return err == nil
}

func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}

func lastLine(text []byte) int { return bytes.Count(text, []byte("\n")) + 1 }

// decode reads one file, whose YAML may expand to room bytes.
func decode(ctx context.Context, raw []byte, room int64) (doc document, err error) {
	text, ok := toUTF8(raw)
	if !ok {
		return doc, notText(raw, lastLine(text))
	}
	if startsAsJSON.Match(text) {
		doc.line = func(name jsontext.Pointer) int { return lineInJSON(text, name) }
	} else if text, doc.line, err = yamlToJSON(ctx, text, room); err != nil {
		return doc, err
	}
	doc.size = int64(len(text))
	err = json.Unmarshal(text, &doc.top, lenient)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := lastLine(text[:syntax.ByteOffset])
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return doc, errorAt(line, "the key %.80q is there twice", syntax.JSONPointer.LastToken())
		}
		return doc, errorAt(line, "not valid JSON: %w", cmp.Or(commonSlip(text, syntax.ByteOffset), syntax.Err))
	}
	top := doc.top
	doc.record = sync.OnceValues(func() (record, error) { return intactRecord(top) })
	return doc, err
}

// commonSlip names what people often leave in JSON.
func commonSlip(text []byte, at int64) error {
	switch rest := text[at:]; {
	case bytes.HasPrefix(rest, []byte(noBreakSpace)):
		return errNoBreakSpace
	case bytes.HasPrefix(rest, []byte("/")):
		return errors.New("it has no comments: remove this one, or write YAML")
	case trailingComma.Match(rest), trailingComma.Match(text[max(len(bytes.TrimRight(text[:at], " \t\r\n"))-1, 0):]): // the decoder stops on it, or after it
		return errors.New("remove the comma after the last member")
	default:
		return nil
	}
}

func notText(raw []byte, line int) error {
	if kind := http.DetectContentType(raw); !strings.HasPrefix(kind, "text/") {
		return fmt.Errorf("binary data (%s), such as an archive, a cache or UTF-16 with no byte order mark: a flag file is JSON or YAML", kind)
	}
	return errorAt(line, "not plain UTF-8 text: save the file as UTF-8")
}

func lineInJSON(text []byte, name jsontext.Pointer) int {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
	for {
		if _, err := decoder.ReadToken(); err != nil || decoder.StackDepth() <= 2 && decoder.StackPointer() == name {
			return lastLine(text[:decoder.InputOffset()])
		}
	}
}
