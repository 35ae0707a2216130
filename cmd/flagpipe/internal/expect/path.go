package expect

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type stepKind int

const (
	byName     stepKind = iota // name, ["name"] or ['name']
	everyEntry                 // [*]
	entryCount                 // [count]
	inList                     // [0] or [field=value], which are well formed, though no status has a list
)

type step struct {
	kind stepKind
	// name is the step as it was written, less any brackets and quotes around a name.
	name string
}

var (
	stepForm   = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)
	quotedForm = regexp.MustCompile(`^\[(".*"|'.*')\]$`)
	listForm   = regexp.MustCompile(`^\[(\d+|[^=]+=.*)\]$`)
)

func parsePath(path string) (steps []step, err error) {
	for _, text := range stepForm.FindAllString(path, -1) {
		switch {
		case text[0] != '[':
			steps = append(steps, step{byName, text})
		case quotedForm.MatchString(text):
			steps = append(steps, step{byName, text[2 : len(text)-2]})
		case text == "[*]":
			steps = append(steps, step{everyEntry, text})
		case text == "[count]":
			steps = append(steps, step{entryCount, text})
		case listForm.MatchString(text):
			steps = append(steps, step{inList, text})
		default:
			return nil, fmt.Errorf(`%s is none of ["name"], [*] and [count]`, text)
		}
	}
	if len(steps) == 0 {
		return nil, errors.New("the path is empty")
	}
	return steps, nil
}

// A node is a place in a status. One that the JSON leaves out is absent, and holds its type's
// zero value. So a path that is wrong can be told from one that leads to nothing at present.
type node struct {
	value  reflect.Value
	absent bool
	// path leads here, and entry to the last place on the way that [*] chose.
	path, entry string
}

// follow returns the single values at which the steps end.
func (n node) follow(steps []step) ([]node, error) {
	kind := n.value.Kind()
	switch {
	case len(steps) == 0 && (kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice):
		return nil, errors.New("the path must end at a single value")
	case len(steps) == 0:
		return []node{n}, nil
	}
	switch next, rest := steps[0], steps[1:]; {
	case kind == reflect.Map && next.kind == everyEntry:
		return n.followEach(rest)
	case kind == reflect.Map && next.kind == entryCount:
		return n.child(next.name, reflect.ValueOf(n.value.Len())).follow(rest)
	case kind == reflect.Map && next.kind == byName:
		return n.mapEntry(next.name).follow(rest)
	case kind == reflect.Struct && next.kind == byName:
		if field, ok := n.field(next.name); ok {
			return field.follow(rest)
		}
	}
	return nil, fmt.Errorf("the status has no %q there", steps[0].name)
}

func (n node) followEach(steps []step) (leaves []node, err error) {
	// The path must be right even if there is no entry to try it on.
	leaves, err = n.mapEntry("").follow(steps)
	if err != nil || n.absent {
		return leaves, err
	}
	leaves = nil
	keys := n.value.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	for _, key := range keys {
		entry := n.mapEntry(key.String())
		entry.entry = entry.path
		more, _ := entry.follow(steps) // an error depends only on the type
		leaves = append(leaves, more...)
	}
	return leaves, nil
}

func (n node) mapEntry(key string) node {
	value := n.value.MapIndex(reflect.ValueOf(key))
	if !value.IsValid() {
		n.absent, value = true, reflect.Zero(n.value.Type().Elem())
	}
	return n.child(key, value)
}

func (n node) field(name string) (node, bool) {
	for field, value := range n.value.Fields() {
		if tagged, options, _ := strings.Cut(field.Tag.Get("json"), ","); tagged == name && tagged != "" {
			n.absent = n.absent || strings.Contains(options, "omit") && value.IsZero()
			return n.child(name, value), true
		}
	}
	return node{}, false
}

func (n node) child(name string, value reflect.Value) node {
	switch {
	case value.Kind() != reflect.Pointer:
		n.value = value
	case value.IsNil():
		n.absent, n.value = true, reflect.Zero(value.Type().Elem())
	default:
		n.value = value.Elem()
	}
	if strings.ContainsAny(name, ".[]=!<>~") {
		n.path += `["` + name + `"]`
	} else {
		n.path = strings.TrimPrefix(n.path+"."+name, ".")
	}
	return n
}

// text is the value as the JSON has it, without quotes.
func (n node) text() string {
	switch {
	case n.absent:
		return ""
	case n.value.CanFloat():
		return strconv.FormatFloat(n.value.Float(), 'f', -1, 64)
	default:
		return fmt.Sprint(n.value)
	}
}
