package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Strict, jsontext refuses a duplicate name or a lone surrogate, and one flag
// that held either would stop every update.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// A scanner walks one JSON document. Its first syntax or read error sticks and
// turns every later call into a no-op, so callers check once, with finish.
// A value of the wrong type is skipped and reads as absent.
type scanner struct {
	dec  jsontext.Decoder
	err  error
	body *window // nil when the document is in memory
	data []byte
	buf  bytes.Buffer // lets jsontext read data in place
	text []byte       // holds the last string that had to be unescaped
}

func newBodyScanner(r io.Reader) *scanner {
	s := &scanner{body: &window{r: r}}
	s.dec.Reset(s.body, lenient...)
	return s
}

// load starts on a document that is in memory.
func (s *scanner) load(data []byte) {
	s.err, s.data, s.buf = nil, data, *bytes.NewBuffer(data)
	s.dec.Reset(&s.buf, lenient...)
}

// finish checks that the document was whole and that nothing follows it.
func (s *scanner) finish() error {
	if s.err == nil {
		if _, err := s.dec.ReadToken(); err == nil {
			s.err = errors.New("more follows the end of the document")
		} else if !errors.Is(err, io.EOF) {
			s.err = fmt.Errorf("more follows the end of the document (%s)", describe(err))
		}
	}
	switch {
	case s.err == nil:
		return nil
	case s.body != nil && s.body.failure() != nil:
		return s.body.failure()
	case s.body != nil && errors.Is(s.err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the body was cut short: %w", io.ErrUnexpectedEOF)
	default:
		return invalid(describe(s.err))
	}
}

// describe leaves out jsontext's path to the fault, which quotes flag contents.
func describe(err error) string {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF):
		return "no JSON in it"
	case !ok:
		return err.Error()
	case strings.Contains(syntax.Err.Error(), "max depth"):
		return "JSON nested past the limit of 10000 levels"
	default:
		return fmt.Sprintf("not JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
}

// value reads the next value. Its bytes are valid until the next call.
func (s *scanner) value() []byte {
	if s.err != nil {
		return nil
	}
	var v jsontext.Value
	v, s.err = s.dec.ReadValue()
	return v
}

func (s *scanner) skip() { s.value() }

func (s *scanner) at(kind jsontext.Kind) bool { return s.err == nil && s.dec.PeekKind() == kind }

// enter steps into the next value if it opens with the given bracket, and skips
// it if not.
func (s *scanner) enter(bracket jsontext.Kind) bool {
	if !s.at(bracket) {
		s.skip()
		return false
	}
	_, s.err = s.dec.ReadToken()
	return s.err == nil
}

// more reports whether the open object or array goes on, and leaves it if not.
func (s *scanner) more(closing jsontext.Kind) bool {
	if s.at(closing) {
		_, s.err = s.dec.ReadToken()
		return false
	}
	return s.err == nil
}

// members yields the names in the next value, if it is an object. The loop's
// body must read each name's value, and must not use the name after that.
func (s *scanner) members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !s.enter('{') {
			return
		}
		for s.more('}') {
			if name, ok := s.string(); !ok || !yield(name) {
				return
			}
		}
	}
}

// string reads the next value as a string. Its bytes are valid until the next call.
func (s *scanner) string() ([]byte, bool) {
	v := s.value()
	if len(v) == 0 || v[0] != '"' {
		return nil, false
	}
	if inner := v[1 : len(v)-1]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		return inner, true
	}
	// The only error left is invalid Unicode, which is replaced, as encoding/json does.
	s.text, _ = jsontext.AppendUnquote(s.text[:0], v)
	return s.text, true
}

// int reads the next value as a whole number.
func (s *scanner) int() (int, bool) {
	n, err := strconv.Atoi(string(s.value()))
	if err != nil {
		return 0, false
	}
	return n, true
}

// mark notes that the object the scanner is at will be wanted whole.
func (s *scanner) mark() int64 {
	offset := s.dec.InputOffset()
	if s.body != nil {
		s.body.keepFrom(offset)
	}
	return offset
}

// objectSince returns a copy of the object read since mark.
func (s *scanner) objectSince(mark int64) []byte {
	if s.err != nil {
		return nil
	}
	var span []byte
	if s.body != nil {
		span = s.body.release(s.dec.InputOffset())
	} else {
		span = s.data[mark:s.dec.InputOffset()]
	}
	return bytes.Clone(span[bytes.IndexByte(span, '{'):]) // the mark is before the colon
}
