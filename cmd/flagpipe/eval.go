package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"strings"
	"text/tabwriter"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	"github.com/launchdarkly/go-sdk-common/v3/ldreason"
	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	evaluation "github.com/launchdarkly/go-server-sdk-evaluation/v3"
	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const evalHelp = `
It uses the official Go SDK's evaluator, and sends no events. With --overrides it
prints the result with and without them: try the overridden flag, and those that
depend on it. It exits with 1 if the flag is missing or cannot be evaluated, or if
an override is refused.

  LD_SDK_KEY=... flagpipe eval new-checkout --context '{"kind": "user", "key": "ada"}'
  flagpipe eval new-checkout --context '{"key": "ada"}' --file flags.json --overrides overrides.yaml
`

const contextHint = `write it as '{"kind": "user", "key": "ada"}'`

func eval(ctx context.Context, args []string, env environment) error {
	set := flag.NewFlagSet("eval", flag.ContinueOnError)
	source := addLoadFlags(set, env)
	contextJSON := set.String("context", "", "the context to evaluate for, as `JSON` (required)")
	asJSON := set.Bool("json", false, "print one JSON object")
	key, err := parseWithArgument(set, args, env, "flag key")
	if err != nil {
		return err
	}
	subject, err := parseContext(*contextJSON)
	if err != nil {
		return usage.Mistake(err)
	}
	data, err := source.load(ctx, env)
	if err != nil {
		return err
	}

	result := evaluate(data, key, subject, env)
	if source.Overrides != "" {
		if data.Overrides().Len() == 0 {
			env.tell(source.Overrides + " is missing, or holds no override")
		}
		result.WithoutOverrides = evaluate(data.WithoutOverrides(), key, subject, env)
	}
	if *asJSON {
		err = writeJSON(env.stdout, result)
	} else {
		err = result.writeTable(env.stdout)
	}
	if err != nil {
		return err
	}
	return result.failure()
}

func parseContext(text string) (c ldcontext.Context, err error) {
	if text == "" {
		return c, errors.New("give --context: " + contextHint)
	}
	if err = json.Unmarshal([]byte(text), &c); err == nil {
		err = c.Err()
	}
	if err != nil {
		return c, fmt.Errorf("--context is not a valid context (%w): %s", err, contextHint)
	}
	return c, nil
}

// An evalResult is what eval prints. With no variation, an SDK returns its caller's default.
type evalResult struct {
	Value            any                       `json:"value"` // decoded, so that its names are printed sorted
	Variation        ldvalue.OptionalInt       `json:"variation"`
	Reason           ldreason.EvaluationReason `json:"reason"`
	WithoutOverrides *evalResult               `json:"withoutOverrides,omitempty"`
}

func evaluate(data *store.Snapshot, key string, subject ldcontext.Context, env environment) *evalResult {
	items := parsedItems{data, env}
	detail := ldreason.NewEvaluationDetailForError(ldreason.EvalErrorFlagNotFound, ldvalue.Null())
	if parsed := items.GetFeatureFlag(key); parsed != nil {
		evaluator := evaluation.NewEvaluatorWithOptions(items, evaluation.EvaluatorOptionErrorLogger(log.New(notes{env}, "", 0)))
		detail = evaluator.Evaluate(parsed, subject, nil).Detail
	}
	if detail.Reason.GetBigSegmentsStatus() != "" {
		env.tell("the flag uses a big segment, whose members eval cannot read: an SDK's result may differ")
	}
	return &evalResult{Value: detail.Value.AsArbitraryValue(), Variation: detail.VariationIndex, Reason: detail.Reason}
}

// failure does not quote the flag's key, which may be the SDK key given by mistake.
func (r *evalResult) failure() error {
	switch r.Reason.GetErrorKind() {
	case "":
		return nil
	case ldreason.EvalErrorFlagNotFound:
		return errors.New("there is no usable flag with that key")
	default:
		return errors.New("the flag cannot be evaluated")
	}
}

func (r *evalResult) writeTable(w io.Writer) error {
	var rows string
	if r.WithoutOverrides == nil {
		rows = "VALUE\tVARIATION\tREASON\n" + r.row()
	} else {
		rows = "\tVALUE\tVARIATION\tREASON\nwith overrides\t" + r.row() + "without overrides\t" + r.WithoutOverrides.row()
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, rows)
	return errors.Join(err, table.Flush())
}

func (r *evalResult) row() string {
	value, variation := "(the caller's default)", "none"
	if index, served := r.Variation.Get(); served {
		var encoded strings.Builder
		_ = writeJSON(&encoded, r.Value) // it was decoded from JSON
		value, variation = strings.TrimSpace(encoded.String()), fmt.Sprint(index)
	}
	return value + "\t" + variation + "\t" + printable(r.Reason.String()) + "\n"
}

// parsedItems gives the evaluator a snapshot's flags and segments. One that the SDK
// cannot parse counts as missing, with a note.
type parsedItems struct {
	data *store.Snapshot
	env  environment
}

func (p parsedItems) GetFeatureFlag(key string) *ldmodel.FeatureFlag {
	item, found := p.data.Get(pipeline.KindFlag, key)
	parsed, err := ldmodel.NewJSONDataModelSerialization().UnmarshalFeatureFlag(item.Object)
	if !found || !p.parses(item, err) || parsed.Deleted {
		return nil
	}
	return &parsed
}

func (p parsedItems) GetSegment(key string) *ldmodel.Segment {
	item, found := p.data.Get(pipeline.KindSegment, key)
	parsed, err := ldmodel.NewJSONDataModelSerialization().UnmarshalSegment(item.Object)
	if !found || !p.parses(item, err) || parsed.Deleted {
		return nil
	}
	return &parsed
}

func (p parsedItems) parses(item pipeline.Item, err error) bool {
	if err != nil {
		p.env.tell(fmt.Sprintf("the SDK cannot parse the %s %.80q: %v", item.Kind, item.Key, sdkcheck.Fault(item)))
	}
	return err == nil
}

// notes passes the evaluator's log lines to standard error.
type notes struct{ env environment }

func (n notes) Write(line []byte) (int, error) {
	n.env.tell(strings.TrimSpace(string(line)))
	return len(line), nil
}
