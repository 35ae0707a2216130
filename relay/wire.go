package relay

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A format is one of the shapes that data is sent in.
type format int

const (
	fdv2Stream format = iota
	fdv2Poll
	fdv1Stream
	fdv1Poll
	flagsOnly // for the PHP SDK, like oneItem
	oneItem

	deltaFormats = fdv1Stream + 1 // how many can carry changes
)

// An intent is FDv2's name for a kind of transfer.
type intent struct{ code, reason string }

var (
	intentFull    = intent{"xfer-full", "payload-missing"}
	intentChanges = intent{"xfer-changes", "stale"}
	intentNone    = intent{"none", "up-to-date"}
)

// payloadVersion is constant because replicas could agree on no other number.
// SDKs insist on having one, and resume from the state alone.
const payloadVersion = "1"

// openEvent begins an event, whose data follows. A poll's first event is its intent.
func (f format) openEvent(b []byte, name string) []byte {
	if f == fdv2Poll {
		return append(append(append(b, `,{"event":"`...), name...), `","data":`...)
	}
	return append(append(append(b, "event: "...), name...), "\ndata: "...)
}

func (f format) closeEvent(b []byte) []byte {
	if f == fdv2Poll {
		return append(b, '}')
	}
	return append(b, "\n\n"...)
}

// opening is what comes before the changes of an FDv2 transfer.
func (f format) opening(i intent) []byte {
	b := []byte(`{"events":[{"event":"server-intent","data":`)
	if f == fdv2Stream {
		b = f.openEvent(nil, "server-intent")
	}
	b = fmt.Appendf(b, `{"payloads":[{"id":"flagpipe","target":%s,"intentCode":%q,"reason":%q}]}`, payloadVersion, i.code, i.reason)
	return f.closeEvent(b)
}

// closing is what comes after them.
func (f format) closing(i intent, to selector) (b []byte) {
	if i != intentNone {
		b = fmt.Appendf(f.openEvent(b, "payload-transferred"), `{"state":%q,"version":%s}`, to, payloadVersion)
		if f == fdv2Stream {
			b = append(append(b, "\nid: "...), to...) // see claim
		}
		b = f.closeEvent(b)
	}
	if f == fdv2Poll {
		b = append(b, "]}"...)
	}
	return b
}

func (f format) appendChange(b []byte, c pipeline.Change) []byte {
	if f == fdv1Stream {
		return appendFDv1Change(b, c)
	}
	name := "put-object"
	if c.Deleted {
		name = "delete-object"
	}
	b = appendQuoted(append(f.openEvent(b, name), `{"kind":`...), string(c.Kind))
	b = appendQuoted(append(b, `,"key":`...), c.Key)
	b = strconv.AppendInt(append(b, `,"version":`...), int64(c.Version), 10)
	if !c.Deleted {
		b = appendObject(append(b, `,"object":`...), c.Object)
	}
	return f.closeEvent(append(b, '}'))
}

// appendFDv1Change puts the path first, since some SDKs need it to read the data.
func appendFDv1Change(b []byte, c pipeline.Change) []byte {
	if !sdkcheck.Known(c.Kind) {
		return b // FDv1 has only flags and segments
	}
	path := appendQuoted([]byte(`{"path":`), "/"+string(c.Kind)+"s/"+c.Key)
	if c.Deleted {
		b = fmt.Appendf(fdv1Stream.openEvent(b, "delete"), `%s,"version":%d`, path, c.Version)
	} else {
		b = appendObject(fmt.Appendf(fdv1Stream.openEvent(b, "patch"), `%s,"data":`, path), c.Object)
	}
	return fdv1Stream.closeEvent(append(b, '}'))
}

// appendMember adds an item to the members of an FDv1 section.
func appendMember(b []byte, item pipeline.Item) []byte {
	if len(b) > 0 {
		b = append(b, ',')
	}
	return appendObject(append(appendQuoted(b, item.Key), ':'), item.Object)
}

// appendObject leaves out line breaks, which would end an event's data. In
// valid JSON they are only ever white space.
func appendObject(b, object []byte) []byte {
	if bytes.IndexByte(object, '\n') < 0 && bytes.IndexByte(object, '\r') < 0 {
		return append(b, object...)
	}
	for _, c := range object {
		if c != '\n' && c != '\r' {
			b = append(b, c)
		}
	}
	return b
}

func appendQuoted(b []byte, text string) []byte {
	b, _ = jsontext.AppendQuote(b, text) // invalid UTF-8 is replaced
	return b
}

// encodedSize is about what an item takes in any format.
func encodedSize(item pipeline.Item) int { return len(item.Object) + len(item.Key) + 96 }
