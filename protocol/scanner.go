package protocol

import (
	"bytes"
	"fmt"
	"io"
	"iter"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A scanner walks one JSON document. Its first syntax or read error sticks and
// turns every later call into a no-op, so callers check once, with finish.
// A value of the wrong type is skipped and reads as absent.
type scanner struct {
	window
	err     error
	depth   int  // how many objects and arrays are open
	entered bool // one has just been opened, so no comma is due
}

func scanBody(r io.Reader) scanner { return scanner{window: window{body: r}} }

func scanBytes(data []byte) scanner { return scanner{window: window{buf: data}} }

// finish checks that the document was whole and that nothing follows it.
func (s *scanner) finish() error {
	s.peek()
	switch {
	case s.err != nil:
		return s.err
	case s.pos < len(s.buf):
		return invalid("more follows the end of the document")
	default:
		return s.failure()
	}
}

// fail records a fault at buf[i]. It quotes no more than that byte, since flags
// may hold personal data.
func (s *scanner) fail(i int, f fault) {
	switch {
	case s.err != nil:
	case f == tooDeep:
		s.err = invalid(fmt.Sprintf("JSON nested past the limit of %d levels", maxDepth))
	case i < len(s.buf):
		s.err = invalid(fmt.Sprintf("not JSON at byte %d: unexpected %q", s.dropped+int64(i), s.buf[i:i+1]))
	case s.failure() != nil:
		s.err = s.failure()
	case s.depth == 0 && i == s.pos:
		s.err = invalid("no JSON in it")
	case s.body != nil:
		s.err = fmt.Errorf("the body was cut short: %w", io.ErrUnexpectedEOF)
	default:
		s.err = invalid(fmt.Sprintf("not JSON at byte %d: unexpected end", i))
	}
}

// peek moves to the next byte that is not space, and returns it. It returns 0
// at the end, and after an error.
func (s *scanner) peek() byte {
	for s.err == nil {
		s.pos = skipSpace(s.buf, s.pos)
		if s.pos < len(s.buf) {
			return s.buf[s.pos]
		}
		if !s.fill() {
			break
		}
	}
	return 0
}

// value reads the next value. Its bytes are valid until the next call.
func (s *scanner) value() []byte {
	for s.peek(); s.err == nil; {
		end, f := skipValue(s.buf, s.pos, s.depth)
		switch {
		case end == len(s.buf) && s.fill():
		case f != noFault:
			s.fail(end, f)
		default:
			v := s.buf[s.pos:end]
			s.pos = end
			return v
		}
	}
	return nil
}

func (s *scanner) skip() { s.value() }

// enter steps into the next value if it opens with the given bracket, and skips
// it if not.
func (s *scanner) enter(bracket byte) bool {
	if s.peek() != bracket {
		s.skip()
		return false
	}
	s.pos++
	s.depth++
	s.entered = true
	return true
}

// more reports whether the open object or array goes on, and leaves it if not.
func (s *scanner) more(closing byte) bool {
	first := s.entered
	s.entered = false
	switch c := s.peek(); {
	case c == closing:
		s.pos++
		s.depth--
		return false
	case first:
	case c == ',':
		s.pos++
	default:
		s.fail(s.pos, badSyntax)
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
			if name := s.name(); s.err != nil || !yield(name) {
				return
			}
		}
	}
}

// name reads a member's name together with its colon, since a fill between the
// two could move the name.
func (s *scanner) name() []byte {
	if text, end := s.plainString(); byteAt(s.buf, end) == ':' {
		s.pos = end + 1
		return text
	}
	for s.err == nil {
		end, f := skipString(s.buf, s.pos)
		colon := end
		if f == noFault {
			colon = skipSpace(s.buf, end)
		}
		switch {
		case colon == len(s.buf) && s.fill():
		case f != noFault || byteAt(s.buf, colon) != ':':
			s.fail(colon, badSyntax)
		default:
			quoted := s.buf[s.pos:end]
			s.pos = colon + 1
			return s.unquote(quoted)
		}
	}
	return nil
}

// string reads the next value as a string. Its bytes are valid until the next call.
func (s *scanner) string() ([]byte, bool) {
	if text, end := s.plainString(); end >= 0 {
		s.pos = end
		return text, true
	}
	v := s.value()
	if len(v) == 0 || v[0] != '"' {
		return nil, false
	}
	return s.unquote(v), true
}

// plainString is the short way for the usual string, of ASCII with no escape. If
// one is next, it returns its text and the index after it. If not, that is -1.
func (s *scanner) plainString() (text []byte, end int) {
	if s.peek() == '"' {
		if end := skipPlainText(s.buf, s.pos+1); byteAt(s.buf, end) == '"' {
			return s.buf[s.pos+1 : end], end + 1
		}
	}
	return nil, -1
}

// unquote replaces invalid Unicode, as encoding/json does.
func (s *scanner) unquote(quoted []byte) []byte {
	text := quoted[1 : len(quoted)-1]
	size := len(text)
	if !utf8.Valid(text) {
		if size > longText {
			s.err = invalid(fmt.Sprintf("a text that is not UTF-8 is past the limit of %d bytes", longText))
			return nil
		}
		size *= utf8.RuneLen(utf8.RuneError)
	} else if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	text, _ = jsontext.AppendUnquote(make([]byte, 0, size+len(`""`)), quoted)
	return text
}

// int reads the next value as a whole number.
func (s *scanner) int() (int, bool) {
	v := s.value()
	if len(v) > len("-9223372036854775808") { // Atoi would copy it, twice
		return 0, false
	}
	n, err := strconv.Atoi(string(v))
	if err != nil {
		return 0, false
	}
	return n, true
}

// startObject notes that the object that peek has found will be wanted whole.
func (s *scanner) startObject() { s.marked, s.mark = true, s.pos }

// endObject returns the bytes read since startObject. They are valid until the next call.
func (s *scanner) endObject() []byte {
	s.marked = false
	return s.buf[s.mark:s.pos]
}
