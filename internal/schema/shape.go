package schema

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A shape reads one JSON value, and appends it to out with its missing fields filled
// in. It also reports the first place where the value has the wrong type, and leaves
// that place as it is. The JSON has been validated, so reading it cannot fail.
type shape func(in *jsontext.Decoder, out []byte) ([]byte, error)

// fill runs the shape over one value.
func (s shape) fill(value jsontext.Value) (jsontext.Value, error) {
	return s(jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true)), nil)
}

func read(in *jsontext.Decoder) jsontext.Value {
	value, _ := in.ReadValue()
	return value
}

// skip passes over the next token if it is of that kind.
func skip(in *jsontext.Decoder, kind jsontext.Kind) bool {
	if in.PeekKind() != kind {
		return false
	}
	_, _ = in.ReadToken()
	return true
}

// A mismatch is a value of the wrong type, or a misspelt name.
type mismatch struct {
	path, want string
	misspelt   bool
}

// IsMisspelt reports whether an error of [Fill] is about a name, and not a type.
func IsMisspelt(err error) bool {
	m, _ := errors.AsType[mismatch](err)
	return m.misspelt
}

// graver keeps the first fault, unless only the next is a misspelling, which no file may have.
func graver(first, next error) error {
	if first == nil || IsMisspelt(next) && !IsMisspelt(first) {
		return next
	}
	return first
}

func (m mismatch) Error() string {
	if m.path == "" {
		return "the value must be " + m.want
	}
	return fmt.Sprintf("%q must be %s", strings.TrimPrefix(m.path, "."), m.want)
}

// within puts one more step at the start of a mismatch's path.
func within(step string, err error) error {
	if m, ok := err.(mismatch); ok { //nolint:errorlint // shapes never wrap one
		m.path = step + m.path
		return m
	}
	return err
}

func scalar(want string, fits func(jsontext.Value) bool) shape {
	return func(in *jsontext.Decoder, out []byte) (_ []byte, err error) {
		value := read(in)
		if !fits(value) {
			err = mismatch{want: want}
		}
		return append(out, value...), err
	}
}

// integer drops the point of a number such as 3.0, since some SDKs refuse it.
func integer(least, most int64) shape {
	wrong := mismatch{want: fmt.Sprintf("a whole number from %d to %d, with no quotes", least, most)}
	return func(in *jsontext.Decoder, out []byte) ([]byte, error) {
		value := read(in)
		n, err := strconv.ParseInt(string(value), 10, 64)
		if err != nil {
			f, err := strconv.ParseFloat(string(value), 64)
			if err != nil || !IsWholeNumber(f) {
				return append(out, value...), wrong
			}
			n = int64(f)
		}
		if out = strconv.AppendInt(out, n, 10); n < least || n > most {
			return out, wrong
		}
		return out, nil
	}
}

// IsWholeNumber accepts 3.0, as a spreadsheet or a script may write it.
func IsWholeNumber(f float64) bool { return f == math.Trunc(f) && math.Abs(f) <= 1<<53 }

func listOf(element shape) shape {
	return func(in *jsontext.Decoder, out []byte) (_ []byte, first error) {
		if !skip(in, '[') {
			return append(out, read(in)...), mismatch{want: "a list"}
		}
		out = append(out, '[')
		for i := 0; !skip(in, ']'); i++ {
			if i > 0 {
				out = append(out, ',')
			}
			var err error
			if out, err = element(in, out); err != nil {
				first = graver(first, within(fmt.Sprintf("[%d]", i), err))
			}
		}
		return append(out, ']'), first
	}
}

// A field is one member of an object.
type field struct {
	name  string
	shape shape
	empty string // the JSON to use if it is absent or null, or one of the two below
}

const (
	optional = "optional" // it may be absent; a null is removed, since some SDKs refuse it
	nullable = "nullable" // it may be absent or null, as servers send it
)

// objectOf keeps the members that it has no field for. It sorts them all by name, so
// a whole flag never has the bytes by which store.FlagValue marks a value.
func objectOf(fields []field) shape {
	return func(in *jsontext.Decoder, out []byte) (_ []byte, first error) {
		if !skip(in, '{') {
			return append(out, read(in)...), mismatch{want: "an object"}
		}
		members, present := make([][]byte, 0, len(fields)), make([]bool, len(fields))
		var unknown []string
		named := make([]bool, len(fields)) // present, or null
		for !skip(in, '}') {
			name := read(in)
			i := slices.IndexFunc(fields, func(f field) bool { return f.name == string(name[1:len(name)-1]) })
			if i < 0 {
				unknown = append(unknown, string(name[1:len(name)-1]))
			} else {
				named[i] = true
			}
			member := append(append(make([]byte, 0, 32), name...), ':')
			var err error
			switch {
			case i < 0 || in.PeekKind() == 'n' && fields[i].empty == nullable:
				member = append(member, read(in)...)
			case skip(in, 'n'):
				continue
			default:
				present[i] = true
				if member, err = fields[i].shape(in, member); err != nil {
					first = graver(first, within("."+fields[i].name, err))
				}
			}
			members = append(members, member)
		}
		for i, f := range fields {
			for _, name := range unknown {
				if !named[i] && NearMiss(name, f.name) {
					first = graver(first, mismatch{path: "." + name, want: fmt.Sprintf("spelt %q", f.name), misspelt: true})
				}
			}
			if !present[i] && f.empty != optional && f.empty != nullable {
				members = append(members, []byte(`"`+f.name+`":`+f.empty))
			}
		}
		slices.SortFunc(members, bytes.Compare)
		return append(append(append(out, '{'), bytes.Join(members, []byte(","))...), '}'), first
	}
}

// maxValueDepth leaves room for the message round a value. Ruby's parser refuses a
// whole message that is more than 100 deep.
const maxValueDepth = 64

// anyValue is the shape of a variation, or of what a clause compares with.
func anyValue(in *jsontext.Decoder, out []byte) ([]byte, error) {
	value := read(in)
	return append(out, value...), CheckValue(value)
}

// CheckValue refuses a variation that some SDK cannot read.
func CheckValue(value jsontext.Value) error {
	if kind := value.Kind(); kind != '0' && kind != '[' && kind != '{' {
		return nil
	}
	for in := jsontext.NewDecoder(bytes.NewBuffer(value)); ; {
		token, err := in.ReadToken()
		switch {
		case err != nil:
			return nil //nolint:nilerr // the value is valid JSON, so this is its end
		case in.StackDepth() > maxValueDepth:
			return mismatch{want: fmt.Sprintf("nested at most %d deep", maxValueDepth)}
		case token.Kind() == '0':
			if _, err := strconv.ParseFloat(token.String(), 64); err != nil {
				return mismatch{want: "within the range of a 64-bit float"}
			}
		}
	}
}
