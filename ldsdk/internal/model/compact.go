package model

import (
	"reflect"

	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"
)

// Lists up to these lengths are searched about as fast as the SDK's maps of them.
const (
	maxUnindexedKeys   = 16
	maxUnindexedValues = 4
)

// A later SDK may have fields that Compact would not copy. It then does nothing.
var fieldsAreKnown = reflect.TypeFor[ldmodel.Target]().NumField() == 4 && reflect.TypeFor[ldmodel.Clause]().NumField() == 6

// Compact frees the maps that the SDK's parser builds for a flag's short lists. The SDK
// searches a list that has no map. Nothing else may be using p yet.
func Compact(p Parsed) Parsed {
	flag, isFlag := p.Item.(*ldmodel.FeatureFlag)
	if !isFlag || !fieldsAreKnown {
		return p
	}
	for i, t := range flag.Targets {
		if len(t.Values) <= maxUnindexedKeys {
			flag.Targets[i] = ldmodel.Target{ContextKind: t.ContextKind, Values: t.Values, Variation: t.Variation}
		}
	}
	for _, rule := range flag.Rules {
		for i, c := range rule.Clauses {
			if c.Op == ldmodel.OperatorIn && len(c.Values) <= maxUnindexedValues {
				rule.Clauses[i] = ldmodel.Clause{ContextKind: c.ContextKind, Attribute: c.Attribute, Op: c.Op, Values: c.Values, Negate: c.Negate}
			}
		}
	}
	return p
}
