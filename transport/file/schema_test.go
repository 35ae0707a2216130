package file_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

func readOverrides(t *testing.T, content string) (*pipeline.ChangeSet, error) {
	path := filepath.Join(t.TempDir(), "1.txt")
	save(t, path, content)
	source, err := file.New(file.Config{Paths: []string{path}, Optional: true})
	require.NoError(t, err)
	a := testkit.Start(t, pipeline.NewSource("overrides", func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		req.Overrides = true
		return source.Run(ctx, req, out)
	}), "")
	defer a.Stop()
	r := a.Next()
	return r.Data, r.Err
}

func TestOnlyOverridesMustServeAValue(t *testing.T) {
	const noValue = "flags: {x: {on: true}}"
	_, err := readOverrides(t, noValue)
	require.ErrorContains(t, err, "can serve no value")
	_, err = readWith(t, file.Config{Optional: true}, noValue)
	require.NoError(t, err)
}

func TestEveryItemHasTheFieldsThatStrictSDKsNeed(t *testing.T) {
	set, err := read(t, 0, `
flagValues: {value: true}
flags:
  bare: {}
  nulls: {rules: null, fallthrough: null, salt: null}
  nested:
    prerequisites: [{}]
    targets: [{}]
    contextTargets: [{contextKind: org}]
    rules: [{}, {clauses: [{}], rollout: {variations: [{}]}}]
    fallthrough: {rollout: {}}
    clientSideAvailability: {usingMobileKey: true}
segments:
  bare: {}
  nested: {includedContexts: [{}], excludedContexts: [{}], rules: [{}, {clauses: [{}]}]}
`)
	require.NoError(t, err)
	require.Len(t, set.Changes, 6)
	for _, c := range set.Changes {
		testkit.RequireWhole(t, c.Item)
	}
}

func TestAValueCopiedUnderFlagsIsNoLongerAValue(t *testing.T) {
	set, err := readOverrides(t, fmt.Sprintf(`{"flags": {"p": %s}}`, store.FlagValue("p", []byte("true")).Object))
	require.NoError(t, err)
	overrides := new(store.Snapshot).Apply(*set)
	live := new(store.Snapshot).Apply(pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{
		pipeline.Put(pipeline.KindFlag, "p", 1, []byte(`{"on":true,"variations":[false,true]}`)),
	}})
	assert.Same(t, overrides, live.WithOverrides(overrides).Overrides())
}

func TestANullThatTheJavaSDKRefusesIsRemoved(t *testing.T) {
	set, err := readOverrides(t, "segments: {s: {rules: [{bucketBy: null, weight: 5}]}}")
	require.NoError(t, err)
	assert.Equal(t, `full segment/s:0={"rules":[{"clauses":[],"id":"","weight":5}]}`, describe(set))
}

func TestFillingInChangesNothingThatWasWritten(t *testing.T) {
	set, err := read(t, 0, `{"flags": {"a": {"rules": 5, "targets": [7, {"variation": 1}], "variations": [{"z": 1.10, "rules": null}], "mine": {"b": 1, "a": 2}}}}`)
	require.NoError(t, err, "as data, a flag that SDKs cannot parse does not hold up the others")
	assert.Equal(t, `full flag/a:0={"mine":{"b":1,"a":2},"rules":5,"targets":[7,{"values":[],"variation":1}],"variations":[{"z":1.10,"rules":null}]}`, describe(set))
}

func TestAnOverrideIsRefusedWithTheCause(t *testing.T) {
	const on = "flags: {x: {on: true, variations: [1, 2], fallthrough: {variation: 0}, "
	for content, want := range map[string]string{
		"flags: {x: {on: true}}":                                                     `it has no "variations", so it can serve no value`,
		"flags: {x: {on: false, variations: [1]}}":                                   `it is off and has no "offVariation"`,
		"flags: {x: {variations: [1], offVariation: 1}}":                             `"offVariation" names variation 1, but the last is 0`,
		"flags: {x: {on: true, variations: [1]}}":                                    `"fallthrough" has no "variation" or "rollout"`,
		"flags: {x: {on: true, variations: [1], fallthrough: 0}}":                    `"fallthrough" must be an object`,
		on + "key: other}}":                                                          `it has the key "other" inside`,
		on + "targets: [{values: [ada], variation: 2}]}}":                            `"targets[0]" names variation 2`,
		on + "contextTargets: [{variation: 2}]}}":                                    `"contextTargets[0]" names variation 2`,
		on + "targets: [{values: [1001], variation: 0}]}}":                           `"targets[0].values[0]" must be text`,
		on + "targets: [{contextKind: my org}]}}":                                    `"targets[0].contextKind" must be a context kind`,
		on + "rules: [{variation: 0}, {}]}}":                                         `"rules[1]" has no "variation" or "rollout"`,
		on + "rules: [{rollout: {variations: [{variation: 2}]}}]}}":                  `"rules[0].rollout" names variation 2`,
		on + "rules: [{rollout: {kind: split}}]}}":                                   `"rules[0].rollout.kind" must be "rollout" or "experiment"`,
		on + "rules: [{rollout: {variations: [{weight: 33.3}]}}]}}":                  `"rules[0].rollout.variations[0].weight" must be a whole number`,
		on + "rules: [{variation: 0, clauses: [{op: in, values: [1]}]}]}}":           `"rules[0].clauses[0]" has no "attribute"`,
		on + "rules: [{variation: 0, clauses: [{op: segmentMatch, values: [7]}]}]}}": `"rules[0].clauses[0].values" must be the keys of segments`,
		on + "offVariation: 1.5}}":                                                   `"offVariation" must be a whole number`,
		on + "version: 20261229030000}}":                                             `"version" must be a whole number from 0 to 2147483647`,
		"segments: {x: {included: ada}}":                                             `"included" must be a list`,
		"segments: {x: {rules: [{clauses: [{op: in}]}]}}":                            `"rules[0].clauses[0]" has no "attribute"`,
		`{"flagValues": {"x": [1e999]}}`:                                             "the value must be within the range of a 64-bit float",
		"flagValues: {x: " + strings.Repeat("[", 65) + strings.Repeat("]", 65) + "}": "the value must be nested at most 64 deep",
	} {
		_, err := readOverrides(t, content)
		require.ErrorIs(t, err, pipeline.ErrInvalidData, content)
		require.ErrorContains(t, err, `line 1: "x" in "`, content)
		require.ErrorContains(t, err, " is refused: "+want, content)

		_, err = read(t, 0, content)
		require.NoError(t, err, "a file that is the data may hold it: %s", content)
	}
}

// everyField is a flag and a segment as a server sends them, with each field in use.
const everyField = `{"flags": {"f": {"key": "f", "version": 3, "on": true, "deleted": false, "salt": "s", "variations": [true, {"a": 1}], "offVariation": 1,
	"prerequisites": [{"key": "p", "variation": 0}], "targets": [{"contextKind": "user", "values": ["ada"], "variation": 0}],
	"contextTargets": [{"contextKind": "org", "values": ["acme"], "variation": 1}],
	"rules": [{"id": "r", "variation": 0, "rollout": null, "trackEvents": true,
		"clauses": [{"contextKind": "", "attribute": "", "op": "segmentMatch", "values": ["s"], "negate": true}]}],
	"fallthrough": {"variation": null, "rollout": {"kind": "experiment", "contextKind": "user", "bucketBy": "key", "seed": -5,
		"variations": [{"variation": 0, "weight": 100000, "untracked": true}]}},
	"clientSide": true, "clientSideAvailability": {"usingMobileKey": true, "usingEnvironmentId": true},
	"trackEvents": true, "trackEventsFallthrough": true, "debugEventsUntilDate": 1798513175125,
	"samplingRatio": 10, "excludeFromSummaries": true, "migration": {"checkRatio": 2}}},
"segments": {"s": {"key": "s", "version": 2, "deleted": false, "salt": "s", "included": ["ada"], "excluded": ["bob"],
	"includedContexts": [{"contextKind": "org", "values": ["acme"]}], "excludedContexts": [{"contextKind": "org", "values": ["other"]}],
	"rules": [{"id": "r", "weight": 500, "bucketBy": "key", "rolloutContextKind": "user",
		"clauses": [{"contextKind": "user", "attribute": "name", "op": "in", "values": ["cy"], "negate": false}]}],
	"unbounded": false, "unboundedContextKind": "user", "generation": 1}}}`

// eachMistake calls try with each value below node left out, and then replaced by each other type.
func eachMistake(node any, try func()) {
	wrong := []any{nil, true, "text", -1, 0.5, []any{}, []any{nil}, map[string]any{}}
	switch node := node.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(node)) {
			right := node[name]
			delete(node, name)
			try()
			for _, node[name] = range wrong {
				try()
			}
			node[name] = right
			eachMistake(right, try)
		}
	case []any:
		for i, right := range node {
			for _, node[i] = range wrong {
				try()
			}
			node[i] = right
			eachMistake(right, try)
		}
	}
}

func TestNoOverrideThatIsAcceptedFailsInAnSDK(t *testing.T) {
	_, err := readOverrides(t, everyField)
	require.NoError(t, err)

	var document any
	require.NoError(t, json.Unmarshal([]byte(everyField), &document))
	var accepted, refused int
	eachMistake(document, func() {
		content, err := json.Marshal(document)
		require.NoError(t, err)
		set, err := readOverrides(t, string(content))
		if err != nil {
			refused++
			return
		}
		accepted++
		for _, c := range set.Changes {
			require.NoError(t, sdkcheck.Fault(c.Item), "%s", c.Object)
			testkit.RequireWhole(t, c.Item)
		}
	})
	assert.Greater(t, accepted, 100)
	assert.Greater(t, refused, 400)
}

func TestOverridesInsideAGoService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := flagtest.NewInMemoryServer("sdk-key")
		defer server.Close()
		put := func(key, fields string) {
			server.Apply(pipeline.Put(pipeline.KindFlag, key, 1, fmt.Appendf(nil, `{"key":%q,"version":1,"on":true,%s}`, key, fields)))
		}
		dependant := `"variations":["off","on"],"offVariation":0,"fallthrough":{"variation":1},"prerequisites":[{"key":"p","variation":%d}]`
		put("p", `"variations":[false,true],"fallthrough":{"variation":1}`)
		put("d", fmt.Sprintf(dependant, 1))

		path := filepath.Join(t.TempDir(), "overrides")
		overrides, err := file.New(file.Config{Paths: []string{path}, Optional: true})
		require.NoError(t, err)
		system := ldsdk.DataSystem(flagpipe.Options{StreamURL: server.URL(), PollURL: server.URL(), Client: server.Client(), Overrides: overrides})
		client, err := ld.MakeCustomClient("sdk-key", system.Configure(ld.Config{
			Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging(),
		}), time.Minute)
		require.NoError(t, err)
		defer func() { require.NoError(t, client.Close()) }()
		expect := func(want, why string) {
			t.Helper()
			time.Sleep(2 * time.Second)
			got, err := client.StringVariation("d", ldcontext.New("ada"), "")
			require.NoError(t, err)
			assert.Equal(t, want, got, why)
		}

		save(t, path, "flagValues: {p: false}")
		expect("off", "its prerequisite is false")
		save(t, path, "flagValues: {p: true}")
		expect("on", "its prerequisite is true, as before")

		put("p", `"variations":[true,false],"fallthrough":{"variation":1}`)
		put("d", fmt.Sprintf(dependant, 0))
		expect("on", "the override follows the new indexes")

		save(t, path, "flags: {p: {on: true}}")
		expect("on", "the last good overrides stay")
		require.ErrorContains(t, system.Composite().Status().Overrides.LastError, "can serve no value")

		save(t, path, "{}")
		expect("off", "the override is lifted")
	})
}
