// Package label reads what a flag or a segment carries inside its object: its key, its
// version, and the signs of an override.
//
// A server may stamp an item with its payload's version, so the same flag can have
// any [pipeline.Item.Version]. The one inside the object is the item's own.
package label

import (
	"bytes"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/pipeline"
)

// FirstRaised is the least version at which a relay serves an override. The server's own
// never get there, and every SDK can read up to twice as much.
const FirstRaised = 1 << 30

// Version returns the version inside item's object, or item.Version if it has none.
func Version(item pipeline.Item) int {
	if version, err := strconv.Atoi(string(member(item.Object, `"version"`))); err == nil {
		return version
	}
	return item.Version
}

// Whole reports whether item's object has a version, and the item's key.
func Whole(item pipeline.Item) bool {
	_, noVersion := strconv.Atoi(string(member(item.Object, `"version"`)))
	key, noKey := jsontext.AppendUnquote(nil, member(item.Object, `"key"`))
	return noVersion == nil && noKey == nil && string(key) == item.Key
}

// member returns the value of an object's member with this quoted name, or nil.
func member(object []byte, quotedName string) []byte {
	_, from, to := find(object, quotedName)
	return bytes.TrimSpace(object[from:to])
}

// find returns where an object's last member with this quoted name begins, and the bounds of its value, or zeros.
// A digest reads every item, so this must cost far less than a decoder. It takes the
// JSON to be valid, as an item's is, and reads from the end, where servers put the version.
func find(object []byte, quotedName string) (name, from, to int) {
	depth := 0
	colon, end := 0, 0 // around the value just passed; colon is 0 inside a value
	for i := len(object) - 1; i >= 0; i-- {
		switch c := object[i]; {
		case c == '"':
			closing := i
			i = openingQuote(object, closing)
			if colon > 0 && string(object[i:closing+1]) == quotedName {
				return i, colon + 1, end
			}
		case c == '}' || c == ']':
			if depth++; depth == 1 {
				colon, end = 0, i
			}
		case c == '{' || c == '[':
			depth--
		case c == ',' && depth == 1:
			colon, end = 0, i
		case c == ':' && depth == 1:
			colon = i
		}
	}
	return 0, 0, 0
}

// openingQuote finds where a string begins. Every quote inside it follows a backslash.
func openingQuote(text []byte, closing int) int {
	i := closing - 1
	for i > 0 && (text[i] != '"' || text[i-1] == '\\') {
		i--
	}
	return max(i, 0)
}
