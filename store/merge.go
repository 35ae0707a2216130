package store

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

// mergeValue returns the object of a flag that serves value to every context, in
// place of live. A dependant needs its prerequisite to be on, and names the variation
// by its index. So the flag keeps live's variations, and is on unless live is off
// and already serves value.
func mergeValue(override pipeline.Item, value jsontext.Value, live []byte) []byte {
	flag := fieldsOf(live)
	variations := field[[]jsontext.Value](flag, "variations")
	if len(variations) == 0 || field[bool](flag, "deleted") {
		return override.Object
	}

	wanted := canonical(value)
	hasValue := func(i int) bool {
		return i >= 0 && i < len(variations) && bytes.Equal(canonical(variations[i]), wanted)
	}
	index, on := len(variations), true
	off, candidates := field[*int](flag, "offVariation"), flag.indexesByUse(len(variations))
	if !field[bool](flag, "on") && off != nil && hasValue(*off) {
		index, on = *off, false
	} else if i := slices.IndexFunc(candidates, hasValue); i >= 0 {
		index = candidates[i]
	} else {
		variations = append(variations, nil)
	}
	variations[index] = value // as it was written, since some SDKs tell 1 from 1.0

	merged := fieldsOf(override.Object)
	merged["on"], merged["variations"] = encode(on), encode(variations)
	merged["offVariation"], merged["fallthrough"] = encode(index), encode(outcome{Variation: &index})
	keep[bool](merged, flag, "clientSide")
	keep[availability](merged, flag, "clientSideAvailability")
	// Without these three, SDKs would send more events, and compare every migration read.
	keep[uint32](merged, flag, "samplingRatio")
	keep[bool](merged, flag, "excludeFromSummaries")
	keep[migration](merged, flag, "migration")
	return encode(merged)
}

// fields are a flag's members. Each is decoded by itself, so that an override also
// works on a live flag that SDKs cannot parse.
type fields map[string]jsontext.Value

type (
	// An outcome is what a target, a rule or the fallthrough serves.
	outcome struct {
		Variation *int `json:"variation"`
		Rollout   struct {
			Variations []outcome `json:"variations"`
		} `json:"rollout,omitzero"`
	}
	availability struct {
		UsingMobileKey     bool `json:"usingMobileKey"`
		UsingEnvironmentID bool `json:"usingEnvironmentId"`
	}
	migration struct {
		CheckRatio *uint32 `json:"checkRatio,omitzero"`
	}
)

func fieldsOf(object []byte) (f fields) {
	_ = json.Unmarshal(object, &f, label.Lenient) // what is not an object has no fields
	return f
}

// field returns the zero value for a member that is absent, or is not a T.
func field[T any](f fields, name string) (value T) {
	if json.Unmarshal(f[name], &value, label.Lenient) != nil {
		return *new(T)
	}
	return value
}

// keep copies a member, if it is a T.
func keep[T any](to, from fields, name string) {
	if value := field[*T](from, name); value != nil {
		to[name] = encode(value)
	}
}

// indexesByUse lists the indexes that the flag serves when it is on, and then all n.
// If two variations are equal, dependants are satisfied today only by one that is served.
func (f fields) indexesByUse(n int) (indexes []int) {
	outcomes := []outcome{field[outcome](f, "fallthrough")}
	for _, name := range []string{"rules", "targets", "contextTargets"} {
		outcomes = append(outcomes, field[[]outcome](f, name)...)
	}
	for _, o := range outcomes {
		for _, served := range append([]outcome{o}, o.Rollout.Variations...) {
			if served.Variation != nil {
				indexes = append(indexes, *served.Variation)
			}
		}
	}
	for i := range n {
		indexes = append(indexes, i)
	}
	return indexes
}

// canonical gives equal values equal bytes, whatever their key order and number format.
func canonical(value jsontext.Value) jsontext.Value {
	value = value.Clone()
	_ = value.Canonicalize(label.Lenient) // it has been parsed already
	return value
}

func encode[T any](value T) jsontext.Value {
	encoded, _ := json.Marshal(value, label.Lenient, json.Deterministic(true)) // every T here marshals
	return encoded
}
