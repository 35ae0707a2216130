package label

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/pipeline"
)

// These exact bytes are what marks a flag as a value. An extra field would do too,
// but it would reach SDKs, and come back from a dump under "flags".
func valueHead(key string) []byte {
	head, _ := jsontext.AppendQuote([]byte(`{"key":`), key) // it replaces invalid UTF-8
	return append(head, `,"version":1,"on":false,"variations":[`...)
}

const valueTail = `],"offVariation":0,"fallthrough":{"variation":0},"prerequisites":[],"targets":[],"contextTargets":[],"rules":[],` +
	`"salt":"","trackEvents":false,"trackEventsFallthrough":false,"deleted":false}`

// ValueFlag returns the object of a flag that stands for an entry of "flagValues".
func ValueFlag(key string, value []byte) []byte {
	return slices.Concat(valueHead(key), value, []byte(valueTail))
}

// Value returns the value of an item whose object [ValueFlag] made.
func Value(item pipeline.Item) (_ jsontext.Value, ok bool) {
	value, ok := bytes.CutSuffix(item.Object, []byte(valueTail))
	if !ok || item.Kind != pipeline.KindFlag {
		return nil, false
	}
	value, ok = bytes.CutPrefix(value, valueHead(item.Key))
	return value, ok && jsontext.Value(value).IsValid(Lenient)
}
