package testkit

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/flagpipe/flagpipe/pipeline"
)

// required lists, by where an object is, the fields without which the parser of the
// Python, Ruby, PHP, Rust or Haskell SDK fails. Only offVariation may be null.
var required = map[string]string{
	"flag": "key version on deleted salt variations offVariation fallthrough prerequisites targets rules trackEvents trackEventsFallthrough",

	"flag.prerequisites":                  "key variation",
	"flag.targets":                        "values variation",
	"flag.contextTargets":                 "values variation",
	"flag.rules":                          "clauses trackEvents",
	"flag.rules.clauses":                  "attribute op values negate",
	"flag.rules.rollout":                  "variations",
	"flag.rules.rollout.variations":       "variation weight",
	"flag.fallthrough.rollout":            "variations",
	"flag.fallthrough.rollout.variations": "variation weight",
	"flag.clientSideAvailability":         "usingMobileKey usingEnvironmentId",

	"segment": "key version deleted salt included excluded includedContexts excludedContexts rules",

	"segment.includedContexts": "contextKind values",
	"segment.excludedContexts": "contextKind values",
	"segment.rules":            "id clauses",
	"segment.rules.clauses":    "attribute op values negate",
}

// RequireWhole fails the test if a flag or a segment lacks a field that some SDK needs.
func RequireWhole(t testing.TB, item pipeline.Item) {
	t.Helper()
	var object map[string]any
	if err := json.Unmarshal(item.Object, &object); err != nil || object["key"] != item.Key {
		t.Fatalf("%s is not an object with the key %q (%v)", item.Object, item.Key, err)
	}
	if field := missing(string(item.Kind), object); field != "" {
		t.Fatalf("%s lacks%s", item.Object, field)
	}
}

func missing(path string, node any) (field string) {
	switch node := node.(type) {
	case []any:
		for _, element := range node {
			field += missing(path, element)
		}
	case map[string]any:
		for name := range strings.FieldsSeq(required[path]) {
			if value, present := node[name]; !present || value == nil && name != "offVariation" {
				return " " + path + "." + name
			}
		}
		for name, value := range node {
			field += missing(path+"."+name, value)
		}
	}
	return field
}
