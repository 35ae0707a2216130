package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// A jsonParser's methods return jsontext's errors, which parseJSON gives a line.
type jsonParser struct {
	*jsontext.Decoder
	text    []byte
	counted int // the offset up to which lines have been counted
	lines   int
	doc     document
}

func parseJSON(text []byte) (document, error) {
	p := jsonParser{Decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true)), text: text}
	err := p.members(p.section)
	if err == nil {
		if _, err = p.ReadToken(); errors.Is(err, io.EOF) {
			return p.doc, nil
		}
		return p.doc, errorAt(p.line(p.InputOffset()), "more follows the closing brace")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		problem := fmt.Sprintf("not valid JSON (a file that starts with { is read as JSON): %v", syntax.Err)
		if errors.Is(err, jsontext.ErrDuplicateName) {
			problem = fmt.Sprintf("the key %.80q is there twice", syntax.JSONPointer.LastToken())
		}
		err = errorAt(p.line(syntax.ByteOffset), problem)
	}
	return p.doc, err
}

// members reads the object that the decoder is at. each must read the value.
func (p *jsonParser) members(each func(name string, line int) error) error {
	if _, err := p.ReadToken(); err != nil {
		return err
	}
	for {
		name, err := p.ReadToken()
		if err != nil || name.Kind() == '}' {
			return err
		}
		if err := each(name.String(), p.line(p.InputOffset())); err != nil {
			return err
		}
	}
}

func (p *jsonParser) section(name string, line int) error {
	s, err := sectionNamed(name, line)
	if err != nil {
		return err
	}
	p.doc.hasNames = true
	p.doc.hasSection = p.doc.hasSection || s != ""
	if kind := p.PeekKind(); s == "" || kind != '{' {
		if err := p.SkipValue(); err != nil || s == "" || kind == 'n' {
			return err
		}
		return notAMapping(s, line)
	}
	return p.members(func(key string, line int) error {
		value, err := p.ReadValue()
		if err != nil {
			return err
		}
		// One spelling for spaces and escapes, so that reformatting changes no flag.
		compact, err := jsontext.AppendFormat(nil, value, jsontext.AllowInvalidUTF8(true))
		p.doc.entries = append(p.doc.entries, entry{s, key, line, compact})
		return err
	})
}

// line counts on from the last call, to take linear time over the file.
func (p *jsonParser) line(offset int64) int {
	if end := min(int(offset), len(p.text)); end > p.counted {
		p.lines += bytes.Count(p.text[p.counted:end], []byte("\n"))
		p.counted = end
	}
	return p.lines + 1
}
