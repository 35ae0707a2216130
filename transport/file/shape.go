package file

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A shape returns a JSON value with its missing fields filled in, and the first
// place where the value has the wrong type. It leaves such a place as it is.
type shape func(jsontext.Value) (jsontext.Value, error)

// A mismatch is a value of the wrong type.
type mismatch struct{ path, want string }

func (m mismatch) Error() string {
	if m.path == "" {
		return "the value must be " + m.want
	}
	return fmt.Sprintf("%q must be %s", strings.TrimPrefix(m.path, "."), m.want)
}

// within puts one more step at the start of a mismatch's path.
func within(step string, err error) error {
	if m, ok := err.(mismatch); ok { //nolint:errorlint // shapes never wrap one
		return mismatch{step + m.path, m.want}
	}
	return err
}

func scalar(want string, fits func(jsontext.Value) bool) shape {
	return func(v jsontext.Value) (jsontext.Value, error) {
		if !fits(v) {
			return v, mismatch{want: want}
		}
		return v, nil
	}
}

func integer(least, most int64) shape {
	return scalar(fmt.Sprintf("a whole number from %d to %d, with no quotes or point", least, most), func(v jsontext.Value) bool {
		n, err := strconv.ParseInt(string(v), 10, 64)
		return err == nil && least <= n && n <= most
	})
}

func listOf(element shape) shape {
	return func(v jsontext.Value) (_ jsontext.Value, first error) {
		var elements []jsontext.Value
		if v.Kind() != '[' || json.Unmarshal(v, &elements) != nil {
			return v, mismatch{want: "a list"}
		}
		for i := range elements {
			var err error
			if elements[i], err = element(elements[i]); err != nil && first == nil {
				first = within(fmt.Sprintf("[%d]", i), err)
			}
		}
		v, err := json.Marshal(elements)
		return v, cmp.Or(first, err)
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

// objectOf sorts the members by name. It keeps those that it has no field for.
func objectOf(fields []field) shape {
	return func(v jsontext.Value) (_ jsontext.Value, first error) {
		var members map[string]jsontext.Value
		if v.Kind() != '{' || json.Unmarshal(v, &members) != nil {
			return v, mismatch{want: "an object"}
		}
		for _, f := range fields {
			var err error
			switch member, present := members[f.name]; {
			case present && member.Kind() != 'n':
				members[f.name], err = f.shape(member)
			case f.empty == optional:
				delete(members, f.name)
			case f.empty != nullable:
				members[f.name] = jsontext.Value(f.empty)
			}
			if err != nil && first == nil {
				first = within("."+f.name, err)
			}
		}
		v, err := json.Marshal(members, json.Deterministic(true))
		return v, cmp.Or(first, err)
	}
}

// maxValueDepth leaves room for the message round a value. Ruby's parser refuses a
// whole message that is more than 100 deep.
const maxValueDepth = 64

// anyValue is the shape of a variation, or of what a clause compares with.
func anyValue(v jsontext.Value) (jsontext.Value, error) {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(v)); ; {
		token, err := decoder.ReadToken()
		switch {
		case err != nil:
			return v, nil //nolint:nilerr // the value is valid JSON, so this is its end
		case decoder.StackDepth() > maxValueDepth:
			return v, mismatch{want: fmt.Sprintf("nested at most %d deep", maxValueDepth)}
		case token.Kind() == '0':
			if _, err := strconv.ParseFloat(token.String(), 64); err != nil {
				return v, mismatch{want: "within the range of a 64-bit float"}
			}
		}
	}
}
