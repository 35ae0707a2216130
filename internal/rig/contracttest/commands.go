package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	"github.com/launchdarkly/go-sdk-common/v3/ldreason"
	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces/flagstate"
)

func command(w http.ResponseWriter, r *http.Request, client *ld.LDClient) error {
	var params struct {
		Command       string
		Evaluate      evaluate
		EvaluateAll   evaluateAll
		IdentifyEvent struct{ Context ldcontext.Context }
		CustomEvent   struct {
			EventKey string
			Context  ldcontext.Context
			Data     ldvalue.Value
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&params); err != nil {
		return err
	}
	switch params.Command {
	case "evaluate":
		reply(w, params.Evaluate.run(client))
	case "evaluateAll":
		reply(w, struct {
			State flagstate.AllFlags `json:"state"`
		}{params.EvaluateAll.run(client)})
	case "identifyEvent":
		return client.Identify(params.IdentifyEvent.Context)
	case "customEvent":
		return client.TrackData(params.CustomEvent.EventKey, params.CustomEvent.Context, params.CustomEvent.Data)
	case "flushEvents":
		client.Flush()
	default:
		return fmt.Errorf("unknown command %q", params.Command)
	}
	return nil
}

type evaluate struct {
	FlagKey      string
	Context      ldcontext.Context
	ValueType    string
	DefaultValue ldvalue.Value
	Detail       bool
}

type evaluation struct {
	Value          ldvalue.Value              `json:"value"`
	VariationIndex *int                       `json:"variationIndex,omitempty"`
	Reason         *ldreason.EvaluationReason `json:"reason,omitempty"`
}

func (e evaluate) run(c *ld.LDClient) evaluation {
	switch e.ValueType {
	case "bool":
		return typed(e, e.DefaultValue.BoolValue(), ldvalue.Bool, c.BoolVariation, c.BoolVariationDetail)
	case "int":
		return typed(e, e.DefaultValue.IntValue(), ldvalue.Int, c.IntVariation, c.IntVariationDetail)
	case "double":
		return typed(e, e.DefaultValue.Float64Value(), ldvalue.Float64, c.Float64Variation, c.Float64VariationDetail)
	case "string":
		return typed(e, e.DefaultValue.StringValue(), ldvalue.String, c.StringVariation, c.StringVariationDetail)
	default:
		return typed(e, e.DefaultValue, func(v ldvalue.Value) ldvalue.Value { return v }, c.JSONVariation, c.JSONVariationDetail)
	}
}

// typed ignores the SDK's errors: the harness judges by the value and the reason.
func typed[T any](
	e evaluate, fallback T, wrap func(T) ldvalue.Value,
	plain func(string, ldcontext.Context, T) (T, error),
	detailed func(string, ldcontext.Context, T) (T, ldreason.EvaluationDetail, error),
) evaluation {
	if !e.Detail {
		value, _ := plain(e.FlagKey, e.Context, fallback)
		return evaluation{Value: wrap(value)}
	}
	value, detail, _ := detailed(e.FlagKey, e.Context, fallback)
	return evaluation{Value: wrap(value), VariationIndex: detail.VariationIndex.AsPointer(), Reason: &detail.Reason}
}

type evaluateAll struct {
	Context                                                 ldcontext.Context
	WithReasons, ClientSideOnly, DetailsOnlyForTrackedFlags bool
}

func (e evaluateAll) run(c *ld.LDClient) flagstate.AllFlags {
	var options []flagstate.Option
	if e.WithReasons {
		options = append(options, flagstate.OptionWithReasons())
	}
	if e.ClientSideOnly {
		options = append(options, flagstate.OptionClientSideOnly())
	}
	if e.DetailsOnlyForTrackedFlags {
		options = append(options, flagstate.OptionDetailsOnlyForTrackedFlags())
	}
	return c.AllFlagsState(e.Context, options...)
}
