package protocol

import (
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/pipeline"
)

// DecodePoll reads the body of an FDv2 poll, and folds its transfers into one
// change set. A body that gives neither data nor a directive is an error. So is
// an error from r, which is returned as it is, and a body that stops half way,
// which wraps [io.ErrUnexpectedEOF].
//
// Beside an error the Outcome has no data, but may still have a directive.
func DecodePoll(r io.Reader) (Outcome, error) {
	s := scanBody(r)
	var p poll
	for name := range s.members() {
		if string(name) != "events" {
			s.skip()
			continue
		}
		p = poll{}
		if s.enter('[') {
			for s.more(']') {
				p.readEvent(&s)
			}
		}
	}
	if err := s.finish(); err != nil {
		p.err = err
	}
	return p.result()
}

type poll struct {
	transfer transfer
	outcome  Outcome
	changes  changeList // those of outcome.Data, until the body ends
	err      error
}

// readEvent reads on after an invalid event, so as not to miss a directive.
func (p *poll) readEvent(s *scanner) {
	var (
		typ eventType
		f   fields
	)
	for name := range s.members() {
		switch string(name) {
		case "event":
			text, _ := s.string()
			typ = eventTypeOf(string(text))
		case "data":
			f = readFields(s)
		default:
			s.skip()
		}
	}
	if p.outcome.Goodbye || s.err != nil {
		return
	}
	step, err := p.transfer.take(typ, &f)
	switch {
	case err != nil && p.err == nil:
		p.err = err
	case step.Data != nil:
		p.fold(step.Data)
	case step.Goodbye:
		p.outcome.Goodbye, p.outcome.Reason, p.outcome.Fallback = true, step.Reason, step.Fallback
	case step.Aborted:
		p.outcome.Aborted, p.outcome.Reason = true, step.Reason
	}
}

func (p *poll) fold(next *pipeline.ChangeSet) {
	switch sum := p.outcome.Data; {
	case sum == nil || sum.Intent == pipeline.None || next.Intent == pipeline.Full:
		p.outcome.Data, p.changes = next, changeList{last: next.Changes}
	case next.Intent == pipeline.Partial:
		sum.Selector = next.Selector
		p.changes.addAll(next.Changes)
	}
}

func (p *poll) result() (Outcome, error) {
	switch out := &p.outcome; {
	case p.err != nil:
		out.Data = nil
	case out.Data != nil:
		out.Data.Changes = p.changes.join()
		if out.Data.Intent == pipeline.Full {
			out.Data.Changes = withoutDeletions(out.Data.Changes)
		}
	case out.Fallback != nil:
	case out.Goodbye || out.Aborted:
		p.err = fmt.Errorf("the server sent no data, giving the reason %s", quote(out.Reason))
	default:
		p.err = invalid("the body has no complete transfer")
	}
	return p.outcome, p.err
}

// EncodePoll returns the body that [DecodePoll] reads back as set, for a
// transport that passes flag data on. The objects must be valid JSON.
func EncodePoll(set pipeline.ChangeSet) ([]byte, error) {
	body := []byte(`{"events":[{"event":"server-intent","data":{"payloads":[{"intentCode":`)
	switch set.Intent {
	case pipeline.Full:
		body = append(body, `"xfer-full"}]}}`...)
	case pipeline.Partial:
		body = append(body, `"xfer-changes"}]}}`...)
	case pipeline.None:
		return append(body, `"none"}]}}]}`...), nil
	default:
		return nil, invalid("a change set has no intent")
	}
	for _, c := range set.Changes {
		if c.Deleted {
			body = append(body, `,{"event":"delete-object","data":{`...)
		} else {
			if !isJSON(c.Object) {
				return nil, invalid(fmt.Sprintf("the object of %s is not JSON", quote(c.Key)))
			}
			body = append(body, `,{"event":"put-object","data":{"object":`...)
			body = append(append(body, c.Object...), ',')
		}
		body = appendMember(body, "kind", string(c.Kind))
		body = appendMember(body, "key", c.Key)
		body = closeWithVersion(body, c.Version)
	}
	body = append(body, `,{"event":"payload-transferred","data":{`...)
	body = appendMember(body, "state", set.Selector.State)
	return append(closeWithVersion(body, set.Selector.Version), "]}"...), nil
}

func isJSON(data []byte) bool {
	s := scanBytes(data)
	s.skip()
	return s.finish() == nil
}

func appendMember(body []byte, name, text string) []byte {
	body = append(body, `"`+name+`":`...)
	body, _ = jsontext.AppendQuote(body, text) // invalid UTF-8 is replaced
	return append(body, ',')
}

func closeWithVersion(body []byte, version int) []byte {
	body = append(body, `"version":`...)
	return append(strconv.AppendInt(body, int64(version), 10), "}}"...)
}
