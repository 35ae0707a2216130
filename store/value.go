package store

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/pipeline"
)

// FlagValue returns a put of a flag that is off, and serves value, which must be
// valid JSON, to every context. It is what "flagValues" means in a flag file.
//
// As an override it changes only what the live flag serves: see [Snapshot.WithOverrides].
func FlagValue(key string, value json.RawMessage) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, 1, slices.Concat(valueHead(key), value, []byte(valueTail)))
}

// These exact bytes are what marks a flag as a value. An extra field would do too,
// but it would reach SDKs, and come back from a dump under "flags".
func valueHead(key string) []byte {
	head, _ := jsontext.AppendQuote([]byte(`{"key":`), key) // it replaces invalid UTF-8
	return append(head, `,"version":1,"on":false,"variations":[`...)
}

const valueTail = `],"offVariation":0,"fallthrough":{"variation":0},"prerequisites":[],"targets":[],"contextTargets":[],"rules":[],` +
	`"salt":"","trackEvents":false,"trackEventsFallthrough":false,"deleted":false}`

// valueOf returns the value of an item that [FlagValue] made.
func valueOf(item pipeline.Item) (_ jsontext.Value, ok bool) {
	value, ok := bytes.CutSuffix(item.Object, []byte(valueTail))
	if !ok || item.Kind != pipeline.KindFlag {
		return nil, false
	}
	value, ok = bytes.CutPrefix(value, valueHead(item.Key))
	return value, ok && jsontext.Value(value).IsValid(lenient)
}
