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

// toggleJSON is a flag of about 270 bytes with no rules, spaced as Python writes JSON.
func toggleJSON(i, version int) []byte {
	return fmt.Appendf(nil, `{"clientSide": false, "deleted": false, "fallthrough": {"variation": %d}, "key": %q, `+
		`"offVariation": 1, "on": %t, "prerequisites": [], "rules": [], "salt": "%08x", "targets": [], `+
		`"trackEvents": false, "variations": [true, false], "version": %d}`,
		i%2, flagKey(i), i%3 > 0, rand.New(rand.NewPCG(uint64(i), uint64(version))).Uint32(), version)
}

// A workload is a set of flags and the way a server writes them. The wire formats
// are written by hand, so that neither side's encoder shapes the input.
type workload struct {
	name  string
	flags int
	flag  func(i, version int) []byte

	putFormat       string // of a version, a key and an object
	pollEventFormat string // of a name and its data
}

var (
	rules = workload{
		name: "rules", flags: usual, flag: flagJSON,
		putFormat:       `{"version":%d,"kind":"flag","key":%q,"object":%s}`,
		pollEventFormat: `{"event":%q,"data":%s}`,
	}
	// Here the envelope weighs more, and an event's data comes before its name.
	toggles = workload{
		name: "toggles", flags: 30_000, flag: toggleJSON,
		putFormat:       `{"key": %[2]q, "kind": "flag", "object": %[3]s, "version": %[1]d}`,
		pollEventFormat: "\n  {\"data\": %[2]s, \"event\": %[1]q}",
	}
)

func (w workload) withFlags(n int) workload {
	w.flags = n
	return w
}

type event struct{ name, data string }

func intent(code string) event {
	return event{"server-intent", `{"payloads":[{"id":"bench","target":1,"intentCode":"` + code + `","reason":"bench"}]}`}
}

func (w workload) put(i, version int) event {
	return event{"put-object", fmt.Sprintf(w.putFormat, version, flagKey(i), w.flag(i, version))}
}

func transferred(version int) event {
	return event{"payload-transferred", fmt.Sprintf(`{"state":"(p:bench:%d)","version":%[1]d}`, version)}
}

func (w workload) fullTransfer() []event {
	events := []event{intent("xfer-full")}
	for i := range w.flags {
		events = append(events, w.put(i, 1))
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
func (w workload) oneFlagChanges(flags []int) (stream []byte, lastVersion int) {
	var events []event
	for n, i := range flags {
		events = append(events, intent("xfer-changes"), w.put(i, n+2), transferred(n+2))
	}
	return streamOf(events...), len(flags) + 1
}

func (w workload) stream() []byte { return streamOf(w.fullTransfer()...) }

var usualStream = sync.OnceValue(rules.stream)

func (w workload) poll() []byte {
	var list []string
	for _, e := range w.fullTransfer() {
		list = append(list, fmt.Sprintf(w.pollEventFormat, e.name, e.data))
	}
	return []byte(`{"events":[` + strings.Join(list, ",") + `]}`)
}

func (w workload) fdv1Poll() []byte {
	var members []string
	for i := range w.flags {
		members = append(members, fmt.Sprintf("%q:%s", flagKey(i), w.flag(i, 1)))
	}
	return []byte(`{"flags":{` + strings.Join(members, ",") + `},"segments":{}}`)
}
