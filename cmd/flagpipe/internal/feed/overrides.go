package feed

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const maxWarnings = 20

// LikelyMistakes warns of each override that stands for no item of the server's, or has
// a value of a type that its live flag does not, such as "false" for false. Neither is
// an error: an override may add a flag, and a JSON flag may hold any type.
func LikelyMistakes(data *store.Snapshot) (warnings []string) {
	for _, override := range data.Overrides().Diff(nil) {
		live, found := data.WithoutOverrides().Get(override.Kind, override.Key)
		if !found {
			warnings = append(warnings, fmt.Sprintf("the override of %.80q adds a %s, since there is none with that key", override.Key, override.Kind))
		}
		known := variationTypes(live)
		for _, t := range variationTypes(override.Item) {
			if len(known) > 0 && !slices.Contains(known, t) {
				warnings = append(warnings, fmt.Sprintf("the override of %.80q has a value of type %s, but the flag's type is %s: code may get its default, or misread the value",
					override.Key, t, known[0]))
				break
			}
		}
	}
	return warnings
}

// WarnOfMistakes logs each of [LikelyMistakes] when it appears, until the pipeline ends.
func (f *Feed) WarnOfMistakes(ctx context.Context) {
	var checked *store.Snapshot
	var told []string
	for u := range f.Composite.Watch(ctx) {
		if !u.Status.Ready || u.Snapshot.Overrides() == checked {
			continue
		}
		warnings := LikelyMistakes(u.Snapshot)
		warnings = warnings[:min(len(warnings), maxWarnings)]
		for _, warning := range warnings {
			if !slices.Contains(told, warning) {
				f.logger.Warn("an override may be a mistake", "reason", warning)
			}
		}
		checked, told = u.Snapshot.Overrides(), warnings
	}
}

func variationTypes(item pipeline.Item) (types []ldvalue.ValueType) {
	var flag struct{ Variations []ldvalue.Value }
	_ = json.Unmarshal(item.Object, &flag) // a missing or broken flag has none
	for _, value := range flag.Variations {
		types = append(types, value.Type())
	}
	return types
}
