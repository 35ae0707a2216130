package file

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// WriteOptions configure [Write].
type WriteOptions struct {
	// Compact leaves out the indentation.
	Compact bool
	// Verbatim is Compact, but does not sort inside the items. Their bytes survive, and so do
	// the snapshot's digest and selector, unless an item is left out, overridden or not strict JSON.
	Verbatim bool
	// Undated leaves out the Provenance and the selector, so that equal flags give equal documents.
	Undated bool
}

// Write writes data as a flag file in JSON, with every name sorted. It leaves out, and
// counts, any item that is not a flag's or a segment's object.
//
// The file has what data serves, overrides included: for none, pass
// [store.Snapshot.WithoutOverrides]. Its first member, "x-flagpipe", is a record that other
// SDKs ignore. That has the Provenance, the server's item beneath each override, and a checksum.
func Write(w io.Writer, data *store.Snapshot, opts WriteOptions) (leftOut int, err error) {
	var r record
	exact := opts.Verbatim && data.Overrides().Len() == 0
	members := map[pipeline.Kind][][]byte{pipeline.KindFlag: nil, pipeline.KindSegment: nil}
	for _, item := range data.Diff(nil) {
		object := jsontext.Value(item.Object)
		if !opts.Verbatim || object.Kind() != '{' || !object.IsValid() {
			object, exact = sorted(item.Object), false
		}
		if _, known := members[item.Kind]; !known || object == nil {
			leftOut, exact = leftOut+1, false
			continue
		}
		key, _ := jsontext.AppendQuote(nil, item.Key) // it replaces invalid UTF-8
		members[item.Kind] = append(members[item.Kind], fmt.Appendf(key, ":%s", []byte(object)))
		if _, overridden := data.Overrides().Get(item.Kind, item.Key); overridden {
			beneath, _ := data.WithoutOverrides().Get(item.Kind, item.Key)
			r.Overrides = append(r.Overrides, override{item.Kind, item.Key, sorted(beneath.Object)})
		}
	}
	if !opts.Undated {
		r.date(data, exact)
	}

	section := func(kind pipeline.Kind) []byte {
		return fmt.Appendf(nil, "{%s}", bytes.Join(members[kind], []byte(",")))
	}
	text, err := assemble(r, section(pipeline.KindFlag), section(pipeline.KindSegment), !opts.Compact && !opts.Verbatim)
	if err != nil {
		return leftOut, err
	}
	if !opts.Verbatim {
		text = redact.EscapeControls(text)
	}
	_, err = w.Write(text)
	return leftOut, err
}

// date gives r the data's Provenance. The selector and the digest name the items' bytes, so
// they are kept only if those are written exactly.
func (r *record) date(data *store.Snapshot, exact bool) {
	p, relayed := data.Provenance(), data.RelayOverrides()
	if exact {
		r.Selector, r.SelectorVersion = data.Selector().State, data.Selector().Version
	} else {
		p.Digest = ""
	}
	switch at := relayed.Provenance().OverriddenAt; {
	case len(r.Overrides) > 0: // with no relay's date, they must not displace any relay's
		p.OverriddenAt = cmp.Or(at, time.Unix(1, 0))
	case relayed.Len() == 0: // the relay has lifted them, and not just the caller left them out
		p.OverriddenAt = at
	}
	r.setProvenance(p)
}

// assemble keeps the record on one line, so that diff can be told to ignore it.
func assemble(r record, flagItems, segmentItems jsontext.Value, indent bool) (_ []byte, err error) {
	top := map[string]jsontext.Value{flags: flagItems, segments: segmentItems}
	if top[recordName], err = json.Marshal(r, lenient); err != nil {
		return nil, err
	}
	if r.Checksum, err = checksum(top); err != nil {
		return nil, err
	}
	line, err := json.Marshal(r, lenient)
	if !indent {
		return fmt.Appendf(nil, "{%q:%s,%q:%s,%q:%s}\n", recordName, line, flags, []byte(flagItems), segments, []byte(segmentItems)), err
	}
	var flagLines, segmentLines bytes.Buffer
	err = errors.Join(err, stdjson.Indent(&flagLines, flagItems, "  ", "  "), stdjson.Indent(&segmentLines, segmentItems, "  ", "  "))
	return fmt.Appendf(nil, "{\n  %q: %s,\n  %q: %s,\n  %q: %s\n}\n", recordName, line, flags, &flagLines, segments, &segmentLines), err
}

// sorted returns an object as strict JSON with its names in order, so that it does not depend
// on the server or the protocol. It returns nil for what is not an object.
func sorted(object []byte) jsontext.Value {
	var decoded map[string]any
	decoder := stdjson.NewDecoder(bytes.NewReader(object))
	decoder.UseNumber() // keeps every digit
	if decoder.Decode(&decoded) != nil || decoded == nil {
		return nil
	}
	var text bytes.Buffer
	encoder := stdjson.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(decoded) // what was decoded can be encoded
	return bytes.TrimSpace(text.Bytes())
}
