// Package schema has the form of a flag and a segment that all of the Go, Java, Python, Ruby,
// PHP, Rust and Haskell SDKs can parse. A field has an empty value here if one of them
// requires it, and that value is what the Go SDK assumes without it. Most of them
// drop a whole transfer for one item that they cannot parse.
package schema

import (
	"math"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/pipeline"
)

// Fill returns the item's object with every field that an SDK requires, and says
// if a field has the wrong type.
func Fill(id pipeline.ItemID, object jsontext.Value) (jsontext.Value, error) {
	fields := flagFields
	if id.Kind == pipeline.KindSegment {
		fields = segmentFields
	}
	key, _ := jsontext.AppendQuote(nil, id.Key) // a decoded key is valid UTF-8
	return objectOf(append([]field{{"key", text, string(key)}}, fields...)).fill(object)
}

// Whole is [Fill] for an item that must be served, faults and all. One that lacks nothing keeps its bytes.
func Whole(item pipeline.Item) []byte {
	if !jsontext.Value(item.Object).IsValid(jsontext.AllowDuplicateNames(true)) {
		return item.Object
	}
	if filled, _ := Fill(item.ID(), jsontext.Value(item.Object)); len(filled) != len(item.Object) {
		return filled
	}
	return item.Object
}

var (
	text    = scalar("text", func(v jsontext.Value) bool { return v.Kind() == '"' })
	boolean = scalar("true or false", func(v jsontext.Value) bool { return v.Kind() == 't' || v.Kind() == 'f' })
	// The Java SDK reads these into 32 bits.
	natural = integer(0, math.MaxInt32)
	signed  = integer(math.MinInt32, math.MaxInt32)

	kindName    = regexp.MustCompile(`^"[\w.-]+"$`)
	contextKind = scalar(`a context kind, such as "user"`, func(v jsontext.Value) bool {
		return kindName.Match(v) && string(v) != `"kind"` && string(v) != `"multi"`
	})
	rolloutKind = scalar(`"rollout" or "experiment"`, func(v jsontext.Value) bool {
		return string(v) == `"rollout"` || string(v) == `"experiment"`
	})
)

var flagFields = []field{
	{"version", natural, "0"},
	{"deleted", boolean, "false"},
	{"on", boolean, "false"},
	{"variations", listOf(anyValue), "[]"},
	{"offVariation", natural, "null"},
	{"fallthrough", objectOf([]field{{"variation", natural, optional}, {"rollout", rollout, optional}}), "{}"},
	{"prerequisites", listOf(objectOf([]field{{"key", text, `""`}, {"variation", natural, "0"}})), "[]"},
	{"targets", targets, "[]"},
	{"contextTargets", targets, "[]"},
	{"rules", listOf(objectOf([]field{
		{"id", text, optional},
		{"clauses", clauses, "[]"},
		{"variation", natural, optional},
		{"rollout", rollout, optional},
		{"trackEvents", boolean, "false"},
	})), "[]"},
	{"salt", text, `""`},
	{"clientSide", boolean, optional},
	{"clientSideAvailability", objectOf([]field{{"usingMobileKey", boolean, "false"}, {"usingEnvironmentId", boolean, "false"}}), optional},
	{"trackEvents", boolean, "false"},
	{"trackEventsFallthrough", boolean, "false"},
	{"debugEventsUntilDate", integer(0, math.MaxInt64), nullable},
	{"excludeFromSummaries", boolean, optional},
	{"samplingRatio", natural, optional},
	{"migration", objectOf([]field{{"checkRatio", natural, optional}}), optional},
}

var segmentFields = []field{
	{"version", natural, "0"},
	{"deleted", boolean, "false"},
	{"included", listOf(text), "[]"},
	{"excluded", listOf(text), "[]"},
	{"includedContexts", segmentTargets, "[]"},
	{"excludedContexts", segmentTargets, "[]"},
	{"rules", listOf(objectOf([]field{
		{"id", text, `""`},
		{"clauses", clauses, "[]"},
		{"weight", natural, optional},
		{"bucketBy", text, optional},
		{"rolloutContextKind", text, optional},
	})), "[]"},
	{"salt", text, `""`},
	{"unbounded", boolean, optional},
	{"unboundedContextKind", text, optional},
	{"generation", signed, optional},
}

var (
	targets = listOf(objectOf([]field{
		{"contextKind", contextKind, optional},
		{"values", listOf(text), "[]"},
		{"variation", natural, "0"},
	}))
	segmentTargets = listOf(objectOf([]field{
		{"contextKind", contextKind, `"user"`},
		{"values", listOf(text), "[]"},
	}))
	clauses = listOf(objectOf([]field{
		{"contextKind", text, optional},
		{"attribute", text, `""`},
		{"op", text, `""`},
		{"values", listOf(anyValue), "[]"},
		{"negate", boolean, "false"},
	}))
	rollout = objectOf([]field{
		{"kind", rolloutKind, optional},
		{"contextKind", text, optional},
		{"bucketBy", text, optional},
		{"seed", signed, optional},
		{"variations", listOf(objectOf([]field{
			{"variation", natural, "0"},
			{"weight", natural, "0"},
			{"untracked", boolean, optional},
		})), "[]"},
	})
)
