package protocol

import (
	"bytes"
	"fmt"

	"github.com/flagpipe/flagpipe/pipeline"
)

type eventType int

const (
	eventIgnored eventType = iota
	eventIntent
	eventPut
	eventDelete
	eventTransferred
	eventError
	eventGoodbye
)

func eventTypeOf(name string) eventType {
	switch name {
	case "server-intent":
		return eventIntent
	case "put-object":
		return eventPut
	case "delete-object":
		return eventDelete
	case "payload-transferred":
		return eventTransferred
	case "error":
		return eventError
	case "goodbye":
		return eventGoodbye
	default:
		return eventIgnored
	}
}

// A Decoder assembles the events of one FDv2 stream into change sets. The zero
// value is ready to use. After an error, start a new stream with a new Decoder.
type Decoder struct {
	transfer transfer
}

// Decode takes the stream's next event. It ignores names that it does not know.
func (d *Decoder) Decode(event string, data []byte) (Outcome, error) {
	typ := eventTypeOf(event)
	if typ == eventIgnored {
		return Outcome{}, nil
	}
	s := scanBytes(data)
	f := readFields(&s)
	if err := s.finish(); err != nil {
		if typ != eventError && typ != eventGoodbye {
			return Outcome{}, fmt.Errorf("%s: %w", event, err)
		}
		f = fields{} // these two need no field
	}
	return d.transfer.take(typ, &f)
}

// Pending reports whether a transfer has begun and is not complete. A stream
// that ends then has been cut short. A transfer that an error dropped stays
// pending until one completes or a new intent comes, since the data held lacks
// its changes.
func (d *Decoder) Pending() bool { return d.transfer.begun }

// fields holds what any event's data may have. In a poll the data may come
// before the event's name, so it is read without knowing the name.
type fields struct {
	item                         pipeline.Item
	hasKey, hasVersion, hasState bool
	state, reason                string
	intentCode                   string
	fallback                     *pipeline.Directive
}

func readFields(s *scanner) (f fields) {
	for name := range s.members() {
		switch string(name) {
		case "kind":
			f.item.Kind = readKind(s)
		case "key":
			f.item.Key, f.hasKey = readString(s)
		case "version":
			f.item.Version, f.hasVersion = s.int()
		case "object":
			f.item.Object = bytes.Clone(s.value())
			if string(f.item.Object) == "null" {
				f.item.Object = nil
			}
		case "state":
			f.state, f.hasState = readString(s)
		case "payloads":
			f.intentCode = readIntentCode(s)
		case "reason":
			f.reason, _ = readString(s)
		case "protocolFallbackTTL":
			f.fallback = goodbyeDirective(s.value())
		default:
			s.skip()
		}
	}
	return f
}

func readString(s *scanner) (string, bool) {
	text, ok := s.string()
	return string(text), ok
}

// readKind allocates nothing for the usual kinds.
func readKind(s *scanner) pipeline.Kind {
	switch text, _ := s.string(); pipeline.Kind(text) {
	case pipeline.KindFlag:
		return pipeline.KindFlag
	case pipeline.KindSegment:
		return pipeline.KindSegment
	default:
		return pipeline.Kind(text)
	}
}

// readIntentCode reads a list of payloads, of which only the first counts.
func readIntentCode(s *scanner) (code string) {
	if !s.enter('[') {
		return ""
	}
	for first := true; s.more(']'); first = false {
		for name := range s.members() {
			if first && string(name) == "intentCode" {
				code, _ = readString(s)
			} else {
				s.skip()
			}
		}
	}
	return code
}

// A transfer is FDv2's state machine.
type transfer struct {
	intent  pipeline.Intent // zero until the first server-intent
	begun   bool            // the server has promised or sent changes, and not completed them
	changes changeList
}

func (t *transfer) take(typ eventType, f *fields) (Outcome, error) {
	switch typ {
	case eventIntent:
		return t.open(f.intentCode)
	case eventPut, eventDelete:
		return Outcome{}, t.add(f, typ == eventDelete)
	case eventTransferred:
		return t.complete(f)
	case eventError:
		t.changes = changeList{}
		return Outcome{Aborted: true, Reason: f.reason}, nil
	case eventGoodbye:
		*t = transfer{}
		return Outcome{Goodbye: true, Reason: f.reason, Fallback: f.fallback}, nil
	default:
		return Outcome{}, nil
	}
}

func (t *transfer) open(code string) (Outcome, error) {
	switch code {
	case "xfer-full":
		*t = transfer{intent: pipeline.Full, begun: true}
	case "xfer-changes":
		*t = transfer{intent: pipeline.Partial, begun: true}
	case "none":
		*t = transfer{intent: pipeline.Partial}
		return Outcome{Data: &pipeline.ChangeSet{Intent: pipeline.None}}, nil
	case "":
		return Outcome{}, invalid("a server-intent has no payload with an intentCode")
	default:
		return Outcome{}, invalid("a server-intent has the unknown intentCode " + quote(code))
	}
	return Outcome{}, nil
}

// add refuses what it cannot read: skipping a change would lose it for good.
func (t *transfer) add(f *fields, deleted bool) error {
	switch {
	case t.intent == 0:
		return invalid("a change came before any server-intent")
	case f.item.Kind == "" || !f.hasKey || !f.hasVersion:
		return invalid("a change lacks a kind, a key or a whole-number version")
	case deleted:
		f.item.Object = nil
	case f.item.Object == nil:
		return invalid(fmt.Sprintf("the put-object for %s lacks its object", quote(f.item.Key)))
	}
	t.begun = true
	t.changes.add(pipeline.Change{Item: f.item, Deleted: deleted})
	return nil
}

func (t *transfer) complete(f *fields) (Outcome, error) {
	switch {
	case t.intent == 0:
		return Outcome{}, invalid("a payload-transferred came before any server-intent")
	case !f.hasState || !f.hasVersion:
		return Outcome{}, invalid("a payload-transferred lacks a state or a whole-number version")
	}
	set := &pipeline.ChangeSet{
		Intent:   t.intent,
		Changes:  t.changes.join(),
		Selector: pipeline.Selector{State: f.state, Version: f.item.Version},
	}
	if set.Intent == pipeline.Full {
		set.Changes = withoutDeletions(set.Changes)
	}
	*t = transfer{intent: pipeline.Partial}
	return Outcome{Data: set}, nil
}
