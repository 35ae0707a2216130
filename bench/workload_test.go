package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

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

// A workload is a set of items and the way a server writes them. The wire formats
// are written by hand, so that neither side's encoder shapes the input.
type workload struct {
	name  string
	items int
	item  func(i, version int) pipeline.Item

	putFormat       string // of a version, a kind, a key and an object
	pollEventFormat string // of a name and its data
}

var (
	rules = workload{
		name: "rules", items: usual, item: generated(flagJSON),
		putFormat:       `{"version":%d,"kind":%q,"key":%s,"object":%s}`,
		pollEventFormat: `{"event":%q,"data":%s}`,
	}
	// Here the envelope weighs more, and an event's data comes before its name.
	toggles = workload{
		name: "toggles", items: 30_000, item: generated(toggleJSON),
		putFormat:       `{"key": %[3]s, "kind": %[2]q, "object": %[4]s, "version": %[1]d}`,
		pollEventFormat: "\n  {\"data\": %[2]s, \"event\": %[1]q}",
	}
)

func generated(object func(i, version int) []byte) func(i, version int) pipeline.Item {
	return func(i, version int) pipeline.Item {
		return pipeline.Item{Kind: pipeline.KindFlag, Key: flagKey(i), Version: version, Object: object(i, version)}
	}
}

func (w workload) withFlags(n int) workload {
	w.items = n
	return w
}

// describe says what the workload holds.
func (w workload) describe() string {
	size, count := 0, map[pipeline.Kind]int{}
	for i := range w.items {
		item := w.item(i, 1)
		size += len(item.Object)
		count[item.Kind]++
	}
	return fmt.Sprintf("%d flags and %d segments, %.3g MB", count[pipeline.KindFlag], count[pipeline.KindSegment], float64(size)/1e6)
}

// quoted is a key as JSON, which %q is not for every key.
func quoted(key string) []byte {
	text, _ := jsontext.AppendQuote(nil, key) // it replaces any invalid UTF-8
	return text
}

type event struct{ name, data string }

func intent(code string) event {
	return event{"server-intent", `{"payloads":[{"id":"bench","target":1,"intentCode":"` + code + `","reason":"bench"}]}`}
}

func (w workload) put(i, version int) event {
	item := w.item(i, version)
	return event{"put-object", fmt.Sprintf(w.putFormat, item.Version, item.Kind, quoted(item.Key), item.Object)}
}

func transferred(version int) event {
	return event{"payload-transferred", fmt.Sprintf(`{"state":"(p:bench:%d)","version":%[1]d}`, version)}
}

func (w workload) fullTransfer() []event {
	events := []event{intent("xfer-full")}
	for i := range w.items {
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

// change is a change set of one item.
func (w workload) change(i, version int) []byte {
	return streamOf(intent("xfer-changes"), w.put(i, version), transferred(version))
}

// oneFlagChanges is a change set for each of the given flags. The last has the version returned.
func (w workload) oneFlagChanges(flags []int) (stream []byte, lastVersion int) {
	for n, i := range flags {
		stream = append(stream, w.change(i, n+2)...)
	}
	return stream, len(flags) + 1
}

func (w workload) stream() []byte { return streamOf(w.fullTransfer()...) }

func (w workload) poll() []byte {
	var list []string
	for _, e := range w.fullTransfer() {
		list = append(list, fmt.Sprintf(w.pollEventFormat, e.name, e.data))
	}
	return []byte(`{"events":[` + strings.Join(list, ",") + `]}`)
}

func (w workload) fdv1Poll() []byte {
	members := map[pipeline.Kind][]string{}
	for i := range w.items {
		item := w.item(i, 1)
		members[item.Kind] = append(members[item.Kind], fmt.Sprintf("%s:%s", quoted(item.Key), item.Object))
	}
	return fmt.Appendf(nil, `{"flags":{%s},"segments":{%s}}`,
		strings.Join(members[pipeline.KindFlag], ","), strings.Join(members[pipeline.KindSegment], ","))
}

func (w workload) fdv1Stream() []byte {
	return streamOf(event{"put", fmt.Sprintf(`{"path":"/","data":%s}`, w.fdv1Poll())})
}

func (w workload) fdv1Change(i, version int) []byte {
	item := w.item(i, version)
	path := quoted(fmt.Sprintf("/%ss/%s", item.Kind, item.Key))
	return streamOf(event{"patch", fmt.Sprintf(`{"path":%s,"data":%s}`, path, item.Object)})
}
