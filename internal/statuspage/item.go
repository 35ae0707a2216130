package statuspage

import (
	"encoding/json"
	"net/url"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// maxValues bounds the values that are shown for one flag.
const maxValues = 20

// An item answers ?flag=KEY.
type item struct {
	itemName
	Held bool `json:"held"`
	*holding
	Overridden bool `json:"overridden"`
	// Waiting means that its override is not served, since there is no data.
	Waiting bool `json:"waiting,omitempty"`
	// Underlying is what lifting the override would bring back.
	Underlying *holding `json:"underlying,omitempty"`
	Unparsable bool     `json:"unparsable"`
}

type holding struct {
	Version int       `json:"version"`
	Since   time.Time `json:"since"`
	Source  string    `json:"source"`
	// Serves has each value that some context can get. Only a flag with an override shows them.
	Serves []json.RawMessage `json:"serves,omitempty"`
}

// itemAskedFor returns nil if the query names no item.
func itemAskedFor(query url.Values, data *store.Snapshot, waiting, unparsable []pipeline.ItemID) *item {
	id := pipeline.ItemID{Kind: pipeline.KindFlag, Key: query.Get("flag")}
	if id.Key == "" {
		id = pipeline.ItemID{Kind: pipeline.KindSegment, Key: query.Get("segment")}
	}
	if id.Key == "" {
		return nil
	}
	_, hasOverride := data.Overrides().Get(id.Kind, id.Key)
	found := &item{
		itemName: idOf(id), holding: holdingOf(id, data, hasOverride),
		Waiting: slices.Contains(waiting, id), Unparsable: slices.Contains(unparsable, id),
	}
	found.Held, found.Overridden = found.holding != nil, hasOverride && !found.Waiting
	if found.Overridden {
		found.Underlying = holdingOf(id, data.WithoutOverrides(), true)
	}
	return found
}

// holdingOf returns nil if data does not have the item.
func holdingOf(id pipeline.ItemID, data *store.Snapshot, withValues bool) *holding {
	held, ok := data.Get(id.Kind, id.Key)
	if !ok {
		return nil
	}
	origin, _ := data.Origin(id.Kind, id.Key)
	h := &holding{Version: held.Version, Since: origin.Since.UTC(), Source: origin.Source}
	if withValues && id.Kind == pipeline.KindFlag {
		h.Serves = valuesServed(held.Object)
	}
	return h
}

// An outcome is what a target, a rule or the fallthrough serves.
type outcome struct {
	Variation *int
	Rollout   struct{ Variations []outcome }
	Weight    *int // of a share of a rollout
}

func (o outcome) serves(index int) bool {
	if o.Variation != nil {
		return *o.Variation == index && (o.Weight == nil || *o.Weight > 0)
	}
	return slices.ContainsFunc(o.Rollout.Variations, func(share outcome) bool { return share.serves(index) })
}

// valuesServed gives a long value as text that is cut short.
func valuesServed(object []byte) (values []json.RawMessage) {
	var flag struct {
		On                             bool
		Variations, Prerequisites      []json.RawMessage
		OffVariation                   *int
		Fallthrough                    outcome
		Rules, Targets, ContextTargets []outcome
	}
	if json.Unmarshal(object, &flag) != nil {
		return nil
	}
	var outcomes []outcome
	if flag.On {
		outcomes = slices.Concat(flag.Rules, flag.Targets, flag.ContextTargets, []outcome{flag.Fallthrough})
	}
	if !flag.On || len(flag.Prerequisites) > 0 {
		outcomes = append(outcomes, outcome{Variation: flag.OffVariation})
	}
	for index, value := range flag.Variations {
		if len(values) == maxValues || !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.serves(index) }) {
			continue
		}
		if cut := short(string(value)); cut != string(value) {
			value, _ = json.Marshal(cut) // text always marshals
		}
		values = append(values, value)
	}
	return values
}
