// Package overlay decides which of an operator's overrides may lie over the data.
package overlay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// An Overlay refuses an override whose value has another type than all of its flag's
// variations, since some SDKs take the text "false" for true. That flag keeps the override
// that it had. The zero value is ready to use.
type Overlay struct {
	// Accepted has the overrides that fit. It may be set to those of an earlier run.
	Accepted *store.Snapshot
	// Refusal names those that do not fit, if any.
	Refusal error

	given *store.Snapshot
	flags map[string][]byte // the server's flag for each of given, as it was judged by
}

type refusalError string

func (e refusalError) Error() string { return string(e) }

// IsRefusal tells an [Overlay.Refusal] from a failure to read the overrides.
func IsRefusal(err error) bool { return errors.As(err, new(refusalError)) }

// Update judges the given overrides by data. It parses nothing unless either has changed where it matters.
func (o *Overlay) Update(given, data *store.Snapshot) {
	if given == o.given && !o.flagsChanged(data) {
		return
	}
	o.given, o.flags = given, map[string][]byte{}
	before := cmp.Or(o.Accepted, &store.Snapshot{})
	accepted, refusals := given, []string(nil)
	for _, c := range given.Diff(nil) {
		if c.Kind != pipeline.KindFlag {
			continue
		}
		flag, _ := data.Get(c.Kind, c.Key)
		o.flags[c.Key] = flag.Object
		err := CheckType(c.Item, flag)
		if err == nil {
			continue
		}
		refusals = append(refusals, err.Error())
		last, found := before.Get(c.Kind, c.Key)
		origin, _ := before.Origin(c.Kind, c.Key)
		c.Deleted = !found || CheckType(last, flag) != nil
		if !c.Deleted {
			c.Item = last
		}
		accepted = accepted.ApplyFrom(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{c}}, origin)
	}
	o.Accepted, o.Refusal = accepted, nil
	if len(refusals) > 0 {
		o.Refusal = refusalError(strings.Join(refusals, "; "))
	}
}

func (o *Overlay) flagsChanged(data *store.Snapshot) bool {
	for key, judgedBy := range o.flags {
		if flag, _ := data.Get(pipeline.KindFlag, key); !bytes.Equal(flag.Object, judgedBy) {
			return true
		}
	}
	return false
}

// CheckType refuses an override that has a value of another type than all of flag's variations.
func CheckType(override, flag pipeline.Item) error {
	types := slices.Compact(typesIn(flag))
	if len(types) != 1 {
		return nil
	}
	for _, found := range typesIn(override) {
		if found != types[0] {
			return fmt.Errorf("the override of %.80q is refused: its value is %s, and each of the flag's variations is %s", override.Key, found, types[0])
		}
	}
	return nil
}

var typeNames = map[jsontext.Kind]string{
	't': "a boolean", 'f': "a boolean", '0': "a number", '"': "text", '[': "a list", '{': "an object", 'n': "null",
}

func typesIn(item pipeline.Item) (types []string) {
	var flag struct {
		Variations []jsontext.Value `json:"variations"`
	}
	_ = json.Unmarshal(item.Object, &flag, label.Lenient) // a missing or broken flag has none
	for _, value := range flag.Variations {
		types = append(types, typeNames[value.Kind()])
	}
	return types
}

// Added lists the overrides in data that stand for no item of the server's. Each may be a typo.
func Added(data *store.Snapshot) (ids []pipeline.ItemID) {
	for _, override := range data.Overrides().Diff(nil) {
		if _, found := data.WithoutOverrides().Get(override.Kind, override.Key); !found {
			ids = append(ids, override.ID())
		}
	}
	return ids
}
