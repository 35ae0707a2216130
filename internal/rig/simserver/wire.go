package simserver

import (
	"fmt"
	"strconv"
	"strings"
)

type event struct{ name, data string }

func intent(code string) event {
	return event{"server-intent", `{"payloads":[{"intentCode":"` + code + `"}]}`}
}

// object is padded, so that it can take minutes to arrive and never pause for long.
func object(version int) string {
	return fmt.Sprintf(`{"version":%d,"salt":"%s"}`, version, strings.Repeat("x", 200))
}

func put(version int) event {
	return event{"put-object", fmt.Sprintf(`{"kind":"flag","key":%q,"version":%d,"object":%s}`, Flag, version, object(version))}
}

func transferred(version int) event {
	return event{"payload-transferred", fmt.Sprintf(`{"state":"%d","version":%[1]d}`, version)}
}

func fdv1Body(version int) string { return fmt.Sprintf(`{"flags":{%q:%s}}`, Flag, object(version)) }

// payload brings a client from basis up to version.
func payload(route, basis string, version int) string {
	events := []event{intent("xfer-full"), put(version), transferred(version)}
	if basis == strconv.Itoa(version) {
		events = []event{intent("none")}
	} else if basis != "" {
		events[0] = intent("xfer-changes")
	}
	switch route {
	case Stream:
		return streamOf(events...)
	case FDv1Stream:
		return streamOf(event{"put", `{"path":"/","data":` + fdv1Body(version) + "}"})
	case FDv1Poll:
		return fdv1Body(version)
	default:
		return pollOf(events...)
	}
}

// change is what an open stream is sent.
func change(route string, version int) string {
	if route == FDv1Stream {
		return streamOf(event{"patch", fmt.Sprintf(`{"path":"/flags/%s","data":%s}`, Flag, object(version))})
	}
	return streamOf(put(version), transferred(version))
}

// opening is the start of a transfer, after which a line may follow.
func opening(route string) string {
	switch route {
	case Stream:
		return streamOf(intent("xfer-changes"))
	case FDv1Stream:
		return "event: put\n"
	default:
		return "{"
	}
}

func streamOf(events ...event) (text string) {
	for _, e := range events {
		text += "event: " + e.name + "\ndata: " + e.data + "\n\n"
	}
	return text
}

func pollOf(events ...event) string {
	list := make([]string, len(events))
	for i, e := range events {
		list[i] = `{"event":"` + e.name + `","data":` + e.data + "}"
	}
	return `{"events":[` + strings.Join(list, ",") + "]}"
}
