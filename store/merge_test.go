package store_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	"github.com/launchdarkly/go-sdk-common/v3/ldreason"
	evaluation "github.com/launchdarkly/go-server-sdk-evaluation/v3"
	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// judge evaluates a snapshot's flags with the official evaluator.
type judge struct {
	t    *testing.T
	data *store.Snapshot
}

func (j judge) GetSegment(string) *ldmodel.Segment { return nil }

func (j judge) GetFeatureFlag(key string) *ldmodel.FeatureFlag {
	item, found := j.data.Get(pipeline.KindFlag, key)
	if !found {
		return nil
	}
	flag, err := ldmodel.NewJSONDataModelSerialization().UnmarshalFeatureFlag(item.Object)
	require.NoError(j.t, err, "%s", item.Object)
	return &flag
}

func (j judge) evaluate(key, user string) ldreason.EvaluationDetail {
	return evaluation.NewEvaluator(j).Evaluate(j.GetFeatureFlag(key), ldcontext.New(user), nil).Detail
}

func liveFlag(key, fields string) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, 7, fmt.Appendf(nil, `{"key":%q,"version":7,%s}`, key, fields))
}

// withDependants adds the flags needs-0 to needs-2. Each is true if p is on and serves that index.
func withDependants(p ...pipeline.Change) *store.Snapshot {
	for i := range 3 {
		p = append(p, liveFlag(fmt.Sprint("needs-", i), fmt.Sprintf(
			`"on":true,"variations":[false,true],"offVariation":0,"fallthrough":{"variation":1},"prerequisites":[{"key":"p","variation":%d}]`, i)))
	}
	return snapshotOf(p...)
}

func valueOverride(value string) *store.Snapshot {
	return snapshotOf(store.FlagValue("p", []byte(value)))
}

func TestAValueOverrideKeepsTheLiveFlagsIndexes(t *testing.T) {
	const (
		booleans  = `"variations":[false,true],`
		on        = `"on":true,"offVariation":0,"fallthrough":{"variation":1}`
		off       = `"on":false,"offVariation":0,"fallthrough":{"variation":1}`
		targeting = `,"targets":[{"values":["ada"],"variation":0}],"contextTargets":[{"contextKind":"user","values":["bob"],"variation":0}],` +
			`"rules":[{"variation":0,"clauses":[{"attribute":"key","op":"in","values":["cy"]}]}],"prerequisites":[{"key":"absent","variation":0}]`
	)
	for name, c := range map[string]struct {
		live, value string
		index       int
		satisfies   string // the dependant that is true
	}{
		"to what it serves":        {booleans + on, "true", 1, "needs-1"},
		"to its other value":       {booleans + on, "false", 0, "needs-0"},
		"whatever its targeting":   {booleans + on + targeting, "true", 1, "needs-1"},
		"off, to its off value":    {booleans + off, "false", 0, ""},
		"off, to another value":    {booleans + off, "true", 1, "needs-1"},
		"off, with no off value":   {booleans + `"on":false,"offVariation":null`, "false", 0, "needs-0"},
		"off, past its variations": {booleans + `"on":false,"offVariation":5`, "true", 1, "needs-1"},
		"to a new value":           {`"variations":["a","b","c"],` + on, `"d"`, 3, ""},
		"to null":                  {`"variations":[1,null],` + on, "null", 1, "needs-1"},
		"to text like a boolean":   {`"variations":[true,false,"true"],` + on, `"true"`, 2, "needs-2"},
		"spelt another way":        {`"variations":[0, {"b": "\u00e9", "a": 1.0}],` + on, `{"a":1,"b":"é"}`, 1, "needs-1"},
		"a duplicate in use":       {`"variations":[true,true,false],` + on, "true", 1, "needs-1"},
		"a duplicate in a rule":    {`"variations":[true,false,true],"rules":[{"variation":2}],` + on, "true", 2, "needs-2"},
		"a duplicate in a rollout": {`"variations":[1,2,1],"on":true,"fallthrough":{"rollout":{"variations":[{"variation":1},{"variation":2}]}}`, "1", 2, "needs-2"},
		"a duplicate when off":     {`"variations":[true,true],"on":false,"offVariation":1`, "true", 1, ""},
		"that SDKs cannot parse":   {booleans + on + `,"rules":5,"clientSide":"yes","migration":[]`, "true", 1, "needs-1"},
		"with no variations":       {`"variations":5,` + on, "true", 0, ""},
		"that is deleted":          {booleans + on + `,"deleted":true`, "true", 0, ""},
	} {
		j := judge{t, withDependants(liveFlag("p", c.live)).WithOverrides(valueOverride(c.value))}
		item, _ := j.data.Get(pipeline.KindFlag, "p")
		testkit.RequireWhole(t, item)
		for _, user := range []string{"ada", "bob", "cy", "anyone"} {
			got := j.evaluate("p", user)
			assert.JSONEq(t, c.value, got.Value.JSONString(), name)
			assert.Equal(t, c.index, got.VariationIndex.IntValue(), name)
			for _, dependant := range []string{"needs-0", "needs-1", "needs-2"} {
				assert.Equal(t, dependant == c.satisfies, j.evaluate(dependant, user).Value.BoolValue(), "%s: %s", name, dependant)
			}
		}
	}
}

func TestAValueOverrideKeepsAvailabilityButNoExperiment(t *testing.T) {
	for _, settings := range []string{
		`"clientSide":true`, `"clientSide":false`,
		`"clientSideAvailability":{"usingMobileKey":false,"usingEnvironmentId":true}`,
		`"clientSide":true,"clientSideAvailability":{"usingMobileKey":true,"usingEnvironmentId":false}`,
		`"samplingRatio":100,"excludeFromSummaries":true,"migration":{"checkRatio":0}`,
	} {
		base := snapshotOf(liveFlag("p", `"on":true,"variations":[1,2],"trackEventsFallthrough":true,`+settings))
		live, served := judge{t, base}.GetFeatureFlag("p"), judge{t, base.WithOverrides(valueOverride("2"))}.GetFeatureFlag("p")
		assert.Equal(t, live.ClientSideAvailability, served.ClientSideAvailability, settings)
		assert.Equal(t, live.SamplingRatio, served.SamplingRatio, settings)
		assert.Equal(t, live.ExcludeFromSummaries, served.ExcludeFromSummaries, settings)
		assert.Equal(t, live.Migration, served.Migration, settings)
		assert.False(t, served.TrackEventsFallthrough, "forced evaluations would count in the experiment")
	}
}

func TestOnlyAValueOverALiveFlagIsMerged(t *testing.T) {
	value := store.FlagValue("p", []byte("true"))
	whole, segment, twoValues := value, value, store.FlagValue("p", []byte("true,false"))
	whole.Object = []byte(strings.Replace(string(value.Object), `"version":1,"on":false`, `"on":false,"version":1`, 1))
	segment.Kind = pipeline.KindSegment
	base := snapshotOf(liveFlag("p", `"on":true,"variations":[false,true]`))
	for _, item := range []pipeline.Change{whole, segment, twoValues, store.FlagValue("new", []byte("true"))} {
		overrides := snapshotOf(item)
		assert.Same(t, overrides, base.WithOverrides(overrides).Overrides(), "%s", item.Object)
	}
	assert.Equal(t, ldreason.EvalReasonOff, judge{t, snapshotOf(value)}.evaluate("p", "ada").Reason.GetKind())
}

func TestAValueOverrideFollowsTheLiveFlag(t *testing.T) {
	origin := store.Origin{Source: "overrides", Since: time.Unix(1, 0)}
	raw := new(store.Snapshot).ApplyFrom(set(pipeline.Full, store.FlagValue("p", []byte("true"))), origin)
	history := []*store.Snapshot{
		withDependants(),
		withDependants(liveFlag("p", `"on":true,"variations":[false,true]`)),
		withDependants(liveFlag("p", `"on":true,"variations":[0,false,true]`)),
		withDependants(liveFlag("p", `"on":false,"variations":[0,true],"offVariation":1`)),
		withDependants(),
	}
	for i, base := range history {
		s := base.WithOverrides(raw)
		assert.Equal(t, []int{0, 1, 2, 1, 0}[i], judge{t, s}.evaluate("p", "ada").VariationIndex.IntValue())
		assert.Equal(t, base.WithOverrides(valueOverride("true")).Digest(), s.Digest(), "a replica that has just started")
		assert.Equal(t, s.Digest(), s.WithOverrides(s.Overrides()).Digest())

		item, _ := s.Get(pipeline.KindFlag, "p")
		assert.Equal(t, []pipeline.Change{{Item: item}}, s.Overrides().Diff(nil))
		from, _ := s.Origin(pipeline.KindFlag, "p")
		assert.Equal(t, origin, from)
	}

	var readers sync.WaitGroup
	for _, base := range history {
		want := base.WithOverrides(valueOverride("true")).Digest()
		readers.Go(func() {
			for range 100 {
				assert.Equal(t, want, base.WithOverrides(raw).Digest())
			}
		})
	}
	readers.Wait()
}

func TestAValueIsMergedAgainOnlyWhenItsFlagChanges(t *testing.T) {
	raw, base := valueOverride("true"), withDependants(liveFlag("p", `"on":true,"variations":[false,true]`))
	merged := base.WithOverrides(raw).Overrides()

	base = base.Apply(set(pipeline.Partial, liveFlag("other", `"on":true`)))
	assert.Same(t, merged, base.WithOverrides(raw).Overrides())
	whole := snapshotOf(merged.Diff(nil)...)
	assert.InDelta(t, testing.AllocsPerRun(10, func() { base.WithOverrides(whole) }), testing.AllocsPerRun(10, func() { base.WithOverrides(raw) }), 0)

	base = base.Apply(set(pipeline.Partial, liveFlag("p", `"on":true,"variations":[false,true],"rules":[{"variation":0}]`)))
	assert.Same(t, merged, base.WithOverrides(raw).Overrides(), "what is served has not changed")
}

func BenchmarkWithOverrides(b *testing.B) {
	var flags, values []pipeline.Change
	for i := range 10_000 {
		flags = append(flags, liveFlag(fmt.Sprint("flag-", i), `"on":true,"variations":[false,true]`))
	}
	for _, flag := range flags[:10] {
		values = append(values, store.FlagValue(flag.Key, []byte("true")))
	}
	base := snapshotOf(flags...)
	for name, overrides := range map[string]*store.Snapshot{"whole": snapshotOf(flags[:10]...), "values": snapshotOf(values...)} {
		b.Run("overrides="+name, func(b *testing.B) {
			for b.Loop() {
				base.WithOverrides(overrides)
			}
		})
	}
}
