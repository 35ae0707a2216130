package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	usual = 10_000
	large = 100_000
)

func flagKey(i int) string { return fmt.Sprintf("checkout.experiment-%06d", i) }

// flagJSON is a flag of 1 to 1.5 KB with targets, rules and a rollout, and with
// some escapes and text that is not ASCII.
func flagJSON(i, version int) []byte {
	random := rand.New(rand.NewPCG(uint64(i), uint64(version)))
	users := make([]string, 2+random.IntN(22))
	for u := range users {
		users[u] = fmt.Sprintf(`"user-%010x"`, random.Uint64()>>24)
	}
	weight := random.IntN(100_000)
	return fmt.Appendf(nil, `{"key":%q,"on":true,"prerequisites":[],`+
		`"targets":[{"values":[%s],"variation":1}],"contextTargets":[],"rules":[`+
		`{"id":"%016x","variation":1,"trackEvents":false,"clauses":[`+
		`{"contextKind":"user","attribute":"email","op":"endsWith","values":["@example.com","@example.org"],"negate":false},`+
		`{"contextKind":"user","attribute":"city","op":"in","values":["Zürich","São Paulo","東京"],"negate":false}]},`+
		`{"id":"%016x","variation":2,"trackEvents":false,"clauses":[`+
		`{"contextKind":"device","attribute":"build","op":"greaterThan","values":[%d],"negate":false}]}],`+
		`"fallthrough":{"rollout":{"contextKind":"user","variations":[{"variation":0,"weight":%d},{"variation":1,"weight":%d}]}},`+
		`"offVariation":0,"variations":["control","Say \"hello\"\nto the new checkout","caf\u00e9 \u2192 C:\\orders"],`+
		`"clientSideAvailability":{"usingMobileKey":true,"usingEnvironmentId":false},"clientSide":false,`+
		`"salt":"%032x","trackEvents":false,"trackEventsFallthrough":false,"debugEventsUntilDate":null,"version":%d,"deleted":false}`,
		flagKey(i), strings.Join(users, ","), random.Uint64(), random.Uint64(), random.IntN(5000),
		weight, 100_000-weight, random.Uint64(), version)
}

func flagPut(i, version int) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, flagKey(i), version, flagJSON(i, version))
}

func fullSet(n int) pipeline.ChangeSet {
	set := pipeline.ChangeSet{Intent: pipeline.Full, Changes: make([]pipeline.Change, n)}
	for i := range n {
		set.Changes[i] = flagPut(i, 1)
	}
	return set
}

// The wire formats are written by hand, so that neither side's encoder shapes the input.

type event struct{ name, data string }

func intent(code string) event {
	return event{"server-intent", `{"payloads":[{"id":"bench","target":1,"intentCode":"` + code + `","reason":"bench"}]}`}
}

func putEvent(i, version int) event {
	return event{"put-object", fmt.Sprintf(`{"version":%d,"kind":"flag","key":%q,"object":%s}`, version, flagKey(i), flagJSON(i, version))}
}

func transferred(version int) event {
	return event{"payload-transferred", fmt.Sprintf(`{"state":"(p:bench:%d)","version":%[1]d}`, version)}
}

func fullTransfer(n int) []event {
	events := []event{intent("xfer-full")}
	for i := range n {
		events = append(events, putEvent(i, 1))
	}
	return append(events, transferred(1))
}

func streamOf(events ...event) []byte {
	var b bytes.Buffer
	for _, e := range events {
		fmt.Fprintf(&b, "event: %s\ndata: %s\n\n", e.name, e.data)
	}
	return b.Bytes()
}

// oneFlagChanges is a change set for each of the given flags. The last has the version returned.
func oneFlagChanges(flags []int) (stream []byte, lastVersion int) {
	var events []event
	for n, i := range flags {
		events = append(events, intent("xfer-changes"), putEvent(i, n+2), transferred(n+2))
	}
	return streamOf(events...), len(flags) + 1
}

var usualStream = sync.OnceValue(func() []byte { return streamOf(fullTransfer(usual)...) })

var usualPoll = sync.OnceValue(func() []byte {
	var list []string
	for _, e := range fullTransfer(usual) {
		list = append(list, fmt.Sprintf(`{"event":%q,"data":%s}`, e.name, e.data))
	}
	return []byte(`{"events":[` + strings.Join(list, ",") + `]}`)
})

var usualFDv1Poll = sync.OnceValue(func() []byte {
	var members []string
	for i := range usual {
		members = append(members, fmt.Sprintf("%q:%s", flagKey(i), flagJSON(i, 1)))
	}
	return []byte(`{"flags":{` + strings.Join(members, ",") + `},"segments":{}}`)
})
