package main

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

// overridesIn returns the source for --overrides.
func overridesIn(path string) (pipeline.Source, error) {
	return file.New(file.Config{Name: "overrides", Paths: []string{path}, Optional: true})
}

// changedTypes warns of each override that has a value of a type that its live flag
// does not, such as "false" for false. It is not an error, since a JSON flag may hold any type.
func changedTypes(data *store.Snapshot) (warnings []string) {
	for _, override := range data.Overrides().Diff(nil) {
		live, _ := data.WithoutOverrides().Get(override.Kind, override.Key)
		known := variationTypes(live)
		for _, t := range variationTypes(override.Item) {
			if len(known) > 0 && !slices.Contains(known, t) {
				warnings = append(warnings, fmt.Sprintf("the override of %.80q has a value of type %s, but the flag's type is %s: code that asks for that type will get its default",
					override.Key, t, known[0]))
				break
			}
		}
	}
	return warnings
}

func variationTypes(item pipeline.Item) (types []ldvalue.ValueType) {
	var flag struct{ Variations []ldvalue.Value }
	_ = json.Unmarshal(item.Object, &flag) // a missing or broken flag has none
	for _, value := range flag.Variations {
		types = append(types, value.Type())
	}
	return types
}
