package file

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/pipeline"
)

// targeting is the part of a flag or a segment that decides what it serves.
type targeting struct {
	Key            string           `json:"key"`
	On             bool             `json:"on"`
	Variations     []jsontext.Value `json:"variations"`
	OffVariation   *int             `json:"offVariation"`
	Fallthrough    outcome          `json:"fallthrough"`
	Targets        []outcome        `json:"targets"`
	ContextTargets []outcome        `json:"contextTargets"`
	Rules          []struct {
		outcome
		Clauses []struct {
			Attribute string           `json:"attribute"`
			Op        string           `json:"op"`
			Values    []jsontext.Value `json:"values"`
		} `json:"clauses"`
	} `json:"rules"`
}

// An outcome is what a target, a rule or the fallthrough serves.
type outcome struct {
	Variation *int `json:"variation"`
	Rollout   struct {
		Variations []outcome `json:"variations"`
	} `json:"rollout"`
}

// checkServable says why some context would get no value from a whole item. The SDK
// would give it the default in the caller's code, which an override is not meant to do.
func checkServable(id pipeline.ItemID, object jsontext.Value) error {
	var t targeting
	if err := json.Unmarshal(object, &t); err != nil {
		return err
	}
	switch {
	case t.Key != id.Key: // some SDKs would store it in place of that other item
		return fmt.Errorf("it has the key %.80q inside: make the two the same", t.Key)
	case id.Kind == pipeline.KindSegment:
		return t.checkClauses()
	case len(t.Variations) == 0:
		return errors.New(`it has no "variations", so it can serve no value (to set a value, put it in "flagValues")`)
	case !t.On && t.OffVariation == nil:
		return errors.New(`it is off and has no "offVariation", so it can serve no value`)
	}
	var err error
	if t.OffVariation != nil {
		err = t.check("offVariation", outcome{Variation: t.OffVariation})
	}
	if !t.On {
		return err
	}
	err = cmp.Or(err, t.check("fallthrough", t.Fallthrough), t.checkClauses())
	for i, target := range t.Targets {
		err = cmp.Or(err, t.check(fmt.Sprintf("targets[%d]", i), target))
	}
	for i, target := range t.ContextTargets {
		err = cmp.Or(err, t.check(fmt.Sprintf("contextTargets[%d]", i), target))
	}
	for i, rule := range t.Rules {
		err = cmp.Or(err, t.check(fmt.Sprintf("rules[%d]", i), rule.outcome))
	}
	return err
}

func (t *targeting) check(name string, o outcome) (err error) {
	switch {
	case o.Variation != nil && *o.Variation >= len(t.Variations):
		return fmt.Errorf("%q names variation %d, but the last is %d, so it can serve no value", name, *o.Variation, len(t.Variations)-1)
	case o.Variation != nil:
		return nil
	case len(o.Rollout.Variations) == 0:
		return fmt.Errorf(`%q has no "variation" or "rollout", so it can serve no value`, name)
	}
	for _, share := range o.Rollout.Variations {
		err = cmp.Or(err, t.check(name+".rollout", share))
	}
	return err
}

func (t *targeting) checkClauses() error {
	for i, rule := range t.Rules {
		for j, clause := range rule.Clauses {
			switch ofSegments := clause.Op == "segmentMatch"; {
			case ofSegments && slices.ContainsFunc(clause.Values, func(v jsontext.Value) bool { return v.Kind() != '"' }):
				return fmt.Errorf(`"rules[%d].clauses[%d].values" must be the keys of segments, as text`, i, j)
			case !ofSegments && clause.Attribute == "":
				return fmt.Errorf(`"rules[%d].clauses[%d]" has no "attribute", so it cannot be evaluated`, i, j)
			}
		}
	}
	return nil
}
