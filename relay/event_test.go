package relay_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The tests read the wire by themselves, so that they share no mistake with the relay.

type event struct {
	Name string          `json:"event"`
	Data json.RawMessage `json:"data"`
	id   string
}

type eventFields struct {
	Payloads               []struct{ IntentCode string }
	Kind, Key, Path, State string
	Version                int
	Object, Data           json.RawMessage
}

func (e event) fields(t *testing.T) (f eventFields) {
	require.NoError(t, json.Unmarshal(e.Data, &f), "%s", e.Data)
	return f
}

func pollEvents(t *testing.T, body []byte) []event {
	var poll struct{ Events []event }
	require.NoError(t, json.Unmarshal(body, &poll), "%s", body)
	return poll.Events
}

// streamEvents returns the events that are complete, and the text after them.
func streamEvents(text string) (events []event, rest string) {
	blocks := strings.Split(text, "\n\n")
	for _, block := range blocks[:len(blocks)-1] {
		var e event
		for line := range strings.FieldsFuncSeq(block, func(r rune) bool { return r == '\n' || r == '\r' }) {
			switch field, value, _ := strings.Cut(line, ": "); field {
			case "event":
				e.Name = value
			case "data":
				e.Data = json.RawMessage(value)
			case "id":
				e.id = value
			}
		}
		events = append(events, e)
	}
	return events, blocks[len(blocks)-1]
}

// summary gives "full", "none", or the changes, as in "put a@2 delete b@4".
func summary(t *testing.T, events []event) string {
	var words []string
	for _, e := range events {
		f := e.fields(t)
		key := f.Path[strings.LastIndex(f.Path, "/")+1:] + f.Key
		switch {
		case e.Name == "put", e.Name == "server-intent" && f.Payloads[0].IntentCode == "xfer-full":
			return "full"
		case e.Name == "server-intent" && f.Payloads[0].IntentCode == "none":
			words = append(words, "none")
		case e.Name == "patch":
			words = append(words, fmt.Sprintf("put %s@%d", key, event{Data: f.Data}.fields(t).Version))
		case e.Name == "put-object", e.Name == "delete-object", e.Name == "delete":
			words = append(words, fmt.Sprintf("%s %s@%d", strings.TrimSuffix(e.Name, "-object"), key, f.Version))
		}
	}
	return strings.Join(words, " ")
}

func (tp *tap) summary(t *testing.T) string {
	events, _ := streamEvents(tp.take())
	return summary(t, events)
}

// poll sums up the answer to a client at basis, or gives the status if it is not 200.
func (s *scripted) poll(basis string, header ...string) string {
	w := s.get("/sdk/poll?basis="+basis, header...)
	if w.Code != 200 {
		return fmt.Sprint(w.Code)
	}
	return summary(s.t, pollEvents(s.t, w.Body.Bytes()))
}
