package label

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient is for reading items. Servers send what strict JSON forbids, and SDKs accept it.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// SameContent reports whether two objects of one version can be the same item. Servers
// and SDKs each order its members in their own way, and leave out different ones. So a
// member that only one has, or that is null, counts only inside a variation.
func SameContent(a, b []byte) bool { return same(a, b, false) }

func same(a, b jsontext.Value, exactly bool) bool {
	switch kind := a.Kind(); {
	case bytes.Equal(a, b):
		return true
	case exactly || kind != b.Kind() || kind != '{' && kind != '[':
		x, y := a.Clone(), b.Clone()
		return x.Canonicalize(Lenient) == nil && y.Canonicalize(Lenient) == nil && bytes.Equal(x, y)
	case kind == '[':
		var x, y []jsontext.Value
		return json.Unmarshal(a, &x, Lenient) == nil && json.Unmarshal(b, &y, Lenient) == nil &&
			slices.EqualFunc(x, y, func(a, b jsontext.Value) bool { return same(a, b, false) })
	}
	var x, y map[string]jsontext.Value
	if json.Unmarshal(a, &x, Lenient) != nil || json.Unmarshal(b, &y, Lenient) != nil {
		return false
	}
	for name, ours := range x {
		if theirs := y[name]; theirs != nil && ours.Kind() != 'n' && theirs.Kind() != 'n' && !same(ours, theirs, name == "variations" && x["key"] != nil) {
			return false
		}
	}
	return true
}
