package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/pipeline"
)

const ada = `{"kind": "user", "key": "ada"}`

// evalSource returns the options for a server on which checkout needs payments to be true.
func evalSource(t *testing.T) []string {
	server := relaytest.NewUpstream(t)
	put := func(kind pipeline.Kind, key, fields string) {
		server.Apply(pipeline.Put(kind, key, 1, []byte(`{"key":"`+key+`","version":1,`+fields+`}`)))
	}
	const inSegment = `"on":true,"variations":[false,true],"fallthrough":{"variation":0},"rules":[{"id":"r\u001b","variation":1,"clauses":[{"op":"segmentMatch","values":`
	put(pipeline.KindSegment, "beta", `"included":["ada"]`)
	put(pipeline.KindSegment, "big", `"unbounded":true,"generation":1`)
	put(pipeline.KindFlag, "payments", inSegment+`["beta"]}]}]`)
	put(pipeline.KindFlag, "large", inSegment+`["big"]}]}]`)
	put(pipeline.KindFlag, "checkout", `"on":true,"variations":["old",{"b":"<new>","a":1}],"offVariation":0,"fallthrough":{"variation":1},`+
		`"prerequisites":[{"key":"payments","variation":1}]`)
	put(pipeline.KindFlag, "off", `"variations":[1]`)
	put(pipeline.KindFlag, "unparsable", `"rules":5`)
	put(pipeline.KindFlag, "malformed", `"on":true,"variations":[1],"fallthrough":{"variation":3}`)
	return []string{"--base-url", server.URL()}
}

func TestEvalPrintsTheValueAndTheReason(t *testing.T) {
	t.Parallel()
	source := evalSource(t)
	for _, test := range []struct {
		key, context string
		exitStatus   int
		row, note    string
	}{
		{"payments", ada, 0, `true 1 RULE_MATCH(0,r\x1b)`, ""},
		{"payments", `{"key": "bob"}`, 0, "false 0 FALLTHROUGH", ""},
		{"checkout", `{"kind": "multi", "org": {"key": "acme"}, "user": {"key": "ada"}}`, 0, `{"a":1,"b":"<new>"} 1 FALLTHROUGH`, ""},
		{"checkout", `{"kind": "org", "key": "ada"}`, 0, `"old" 0 PREREQUISITE_FAILED(payments)`, ""},
		{"off", ada, 0, "(the caller's default) none OFF", ""},
		{"large", ada, 0, "false 0 FALLTHROUGH", "big segment"},
		{sdkKey, ada, 1, "(the caller's default) none ERROR(FLAG_NOT_FOUND)", "no usable flag with that key"},
		{"unparsable", ada, 1, "(the caller's default) none ERROR(FLAG_NOT_FOUND)", `cannot parse the flag "unparsable": expected array`},
		{"malformed", ada, 1, "(the caller's default) none ERROR(MALFORMED_FLAG)", "nonexistent variation index 3"},
	} {
		c := start(t, withKey, slices.Concat([]string{"eval", test.key, "--context", test.context}, source)...)
		assert.Equal(t, test.exitStatus, c.wait(), test.key)
		assert.Equal(t, "VALUE VARIATION REASON "+test.row, strings.Join(strings.Fields(c.stdout.String()), " "))
		assert.Contains(t, c.stderr.String(), test.note)
		assert.Equal(t, test.note == "", c.stderr.String() == "", c.stderr.String())
		assert.NotContains(t, c.stderr.String(), "secret")
	}
}

func TestEvalWithAndWithoutOverrides(t *testing.T) {
	t.Parallel()
	cache := filepath.Join(t.TempDir(), "flags.cache")
	live := append(evalSource(t), "--cache", cache)
	plain, _ := dumped(t, live...)
	evaluated := func(overrides string, more ...string) *command {
		c := start(t, withKey, slices.Concat([]string{"eval", "--context", ada, "--overrides", overrides, "checkout"}, more)...)
		c.wait()
		return c
	}

	killed := relaytest.SaveFile(t, "flagValues: {payments: false}")
	for _, source := range [][]string{live, {"--cache", cache, "--offline"}, {"--file", relaytest.SaveFile(t, plain)}} {
		c := evaluated(killed, source...)
		require.Zero(t, c.wait(), c.stderr.String())
		assert.Equal(t, ""+
			"                   VALUE                VARIATION  REASON\n"+
			"with overrides     \"old\"                0          PREREQUISITE_FAILED(payments)\n"+
			"without overrides  {\"a\":1,\"b\":\"<new>\"}  1          FALLTHROUGH\n", c.stdout.String())
	}

	const served = `"value": {"a": 1, "b": "<new>"}, "variation": 1, "reason": {"kind": "FALLTHROUGH"}`
	assert.JSONEq(t, `{`+served+`, "withoutOverrides": {`+served+`}}`,
		evaluated(relaytest.SaveFile(t, "flagValues: {payments: true}"), append(live, "--json")...).stdout.String())
	assert.Empty(t, evaluated(killed, live...).stderr.String())
	for _, value := range []string{`"false"`, "flase"} {
		c := evaluated(relaytest.SaveFile(t, "flagValues: {payments: "+value+"}"), live...)
		assert.Equal(t, 1, c.wait())
		assert.Empty(t, c.stdout.String())
		assert.Equal(t, `flagpipe: the override of "payments" is refused: its value is text, and each of the flag's variations is a boolean`+"\n", c.stderr.String())
	}
	kept, _ := filepath.Glob(cache + ".overrides*")
	assert.Empty(t, kept, "a trial is not kept for whoever else uses the cache")
	assert.Contains(t, evaluated(relaytest.SaveFile(t, `flagValues: {paymnets: false}`), live...).stderr.String(),
		`the override of "paymnets" adds a flag, since there is none with that key`)
	assert.Contains(t, evaluated(killed+".misspelt", live...).stderr.String(), ".misspelt is missing, or holds no override")

	c := evaluated(relaytest.SaveFile(t, "flags: {payments: {on: true}}"), live...)
	assert.Equal(t, 1, c.wait())
	assert.Empty(t, c.stdout.String())
	assert.Contains(t, c.stderr.String(), "can serve no value")
}

func TestAMistakeInEvalSaysWhatToFix(t *testing.T) {
	file := relaytest.SaveFile(t, "flagValues: {a: 1}")
	for args, want := range map[string]string{
		`--context {"key":"ada"}`:                 "eval takes one flag key",
		`a ` + sdkKey + ` --context {"key":"x"}`:  "eval takes one flag key",
		`a`:                                       "give --context",
		`a --context ada`:                         "--context is not a valid context",
		`a --context null`:                        "--context is not a valid context",
		`a --context {"kind":"user"}`:             `"key"`,
		`a --context {"key":"ada"} --timeout 0s`:  "--timeout must be positive",
		`a --context {"key":"ada"} --contxt typo`: "not defined",
	} {
		c := start(t, environment{}, append([]string{"eval", "--file", file}, strings.Fields(args)...)...)
		assert.Equal(t, 2, c.wait(), args)
		assert.Regexp(t, "^flagpipe: .*"+want+".*\n$", c.stderr.String())
		assert.NotContains(t, c.stderr.String(), "secret")
	}
	c := start(t, environment{}, "help", "eval")
	assert.Zero(t, c.wait())
	assert.Contains(t, c.stdout.String(), "Usage: flagpipe eval FLAG [flags]")
}
