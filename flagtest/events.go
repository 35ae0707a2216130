package flagtest

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
)

// The server writes the wire formats by itself, without package protocol, so
// that the two cannot share a mistake.

type event struct{ name, data string }

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return quoted
}

func (d *dataset) intent(code string) event {
	return event{"server-intent", fmt.Sprintf(`{"payloads":[{"id":"flagtest","target":%d,"intentCode":%q,"reason":"flagtest"}]}`, d.version, code)}
}

func (d *dataset) transfer(code string, changes []pipeline.Change) []event {
	events := []event{d.intent(code)}
	for _, c := range changes {
		id := fmt.Sprintf(`"kind":%s,"key":%s,"version":%d`, quote(string(c.Kind)), quote(c.Key), c.Version)
		if c.Deleted {
			events = append(events, event{"delete-object", "{" + id + "}"})
		} else {
			events = append(events, event{"put-object", fmt.Sprintf(`{%s,"object":%s}`, id, c.Object)})
		}
	}
	return append(events, event{"payload-transferred", fmt.Sprintf(`{"state":%q,"version":%d}`, d.state(), d.version)})
}

func (d *dataset) fdv1Body() string {
	members := map[pipeline.Kind][]string{}
	for _, c := range d.all() {
		members[c.Kind] = append(members[c.Kind], fmt.Sprintf("%s:%s", quote(c.Key), c.Object))
	}
	return fmt.Sprintf(`{"flags":{%s},"segments":{%s}}`,
		strings.Join(members[pipeline.KindFlag], ","), strings.Join(members[pipeline.KindSegment], ","))
}

func fdv1Changes(changes []pipeline.Change) (events []event) {
	for _, c := range changes {
		path := quote("/" + string(c.Kind) + "s/" + c.Key)
		if c.Deleted {
			events = append(events, event{"delete", fmt.Sprintf(`{"path":%s,"version":%d}`, path, c.Version)})
		} else {
			events = append(events, event{"patch", fmt.Sprintf(`{"path":%s,"data":%s}`, path, c.Object)})
		}
	}
	return events
}

func streamOf(events []event) []byte {
	var b []byte
	for _, e := range events {
		b = fmt.Appendf(b, "event: %s\ndata: %s\n\n", e.name, strings.ReplaceAll(e.data, "\n", "\ndata: "))
	}
	return b
}

func pollOf(events []event) []byte {
	list := make([]string, len(events))
	for i, e := range events {
		list[i] = fmt.Sprintf(`{"event":%q,"data":%s}`, e.name, e.data)
	}
	return []byte(`{"events":[` + strings.Join(list, ",") + `]}`)
}
