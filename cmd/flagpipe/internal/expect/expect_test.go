package expect_test

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/expect"
)

type fault struct {
	Time int64 `json:"time"`
}

type environment struct {
	State    string   `json:"state"`
	Fallback bool     `json:"fallback"`
	Age      *float64 `json:"age,omitempty"`
	Fault    fault    `json:"fault,omitzero"`
}

var status = struct {
	Status string                 `json:"status"`
	Envs   map[string]environment `json:"envs"`
	None   map[string]environment `json:"none"`
}{"healthy", map[string]environment{
	"prod":    {State: "VALID", Age: new(25e6)},
	"my.test": {State: "OFF", Fault: fault{1700000000000}},
}, map[string]environment{}}

func judge(t *testing.T, clauses ...string) expect.Verdict {
	verdict, asked := expect.Judge(url.Values{"expect": clauses}.Encode(), status)
	require.True(t, asked)
	assert.Equal(t, verdict.Code == 200, verdict.Satisfied)
	return verdict
}

func TestEachClauseGetsItsCode(t *testing.T) {
	for code, clauses := range map[int][]string{
		200: {
			"status=healthy", "status!=degraded", "status!=", "envs.prod.fallback=false", "envs.prod.age=25000000",
			`envs["my.test"].state=OFF`, `envs['my.test'].fault.time=1700000000000`,
			"envs[count]=2", "envs[count]!=0", "none[count]=0", "envs[*].state!=INITIALIZING", "none[*].state=VALID",
		},
		412: {
			"status=degraded", "status!=healthy", "status=Healthy", "status=", "envs[count]=0", "envs[*].state=VALID",
			// What the JSON leaves out meets neither operator.
			"envs.other.state!=OFF", "envs.other.fallback=false", `envs["*"].state!=x`, `envs["a=b"].state!=x`, "envs.count.state!=x",
			"envs.prod.fault.time=0", "envs.prod.fault.time!=1", `envs["my.test"].age!=1`, "envs[*].age!=1",
		},
		422: {
			"status==healthy", "status>=a", "status=~h", "status!healthy", "Status=healthy", "stats!=x", "status.more!=x", `[""]!=x`,
			"envs!=x", "envs.prod!=x", "envs[*]!=x", "envs.other.stat!=x", "none[*].stat!=x", "envs[count].state!=x", "[*]!=x", "status[count]=7",
			"envs[0].state!=x", "envs[state=VALID].state=VALID",
		},
		400: {"", "status", "=healthy", "!=x", ".=x", "envs[prod.state=VALID", "envs[].state=x", "envs[prod].state=x", `envs["].state=x`, "envs[-1]=x", "envs[=a]=x"},
	} {
		for _, clause := range clauses {
			assert.Equal(t, code, judge(t, clause).Code, clause)
		}
	}
}

func TestEveryClauseIsReportedAndTheWorstDecides(t *testing.T) {
	clauses := []string{"status=healthy", "envs[*].state=VALID", "typo=1", "status"}
	for i, code := range []int{200, 412, 422, 400} {
		assert.Equal(t, code, judge(t, append(clauses[:i+1:i+1], "status=healthy")...).Code)
	}
	body, err := json.Marshal(judge(t, clauses...))
	require.NoError(t, err)
	assert.JSONEq(t, `{"satisfied": false, "results": [
		{"expr": "status=healthy", "expected": "healthy", "actual": "healthy", "ok": true},
		{"expr": "envs[*].state=VALID", "expected": "VALID", "actual": "OFF", "at": "envs[\"my.test\"]", "ok": false},
		{"expr": "typo=1", "problem": "the status has no \"typo\" there", "ok": false},
		{"expr": "status", "problem": "write a path, = or !=, and a value", "ok": false}
	]}`, string(body))
}

func TestAClauseIsNeverSkipped(t *testing.T) {
	const holds = "expect=status=healthy&"
	for query, code := range map[string]int{
		"": 0, "t=1": 0, "t=%zz": 0, "expected=1": 0,
		"expect": 400, "expect=status=%zz": 400, "%65xpect=%zz": 400, holds + "expect=status=a;b": 400, "t=1;" + holds: 400,
		strings.Repeat(holds, 20): 200, strings.Repeat(holds, 21): 400,
	} {
		verdict, asked := expect.Judge(query, status)
		assert.Equal(t, code, verdict.Code, query)
		assert.Equal(t, code != 0, asked, query)
	}
}
