package protocol_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

// The fuzz targets compare the decoders with a plain reading by encoding/json.

// An object is empty if the value is of another type.
type object map[string]json.RawMessage

func objectOf(raw []byte) (o object) {
	_ = json.Unmarshal(raw, &o)
	return o
}

func listOf(raw []byte) (list []json.RawMessage) {
	_ = json.Unmarshal(raw, &list)
	return list
}

func (o object) text(name string) (text string, ok bool) {
	ok = bytes.HasPrefix(o[name], []byte(`"`)) && json.Unmarshal(o[name], &text) == nil
	return text, ok
}

func (o object) version() (int, bool) {
	if n, err := strconv.Atoi(string(o["version"])); err == nil {
		return n, true
	}
	return 0, false
}

// A world is what change sets add up to.
type world struct {
	Delivered, Full bool
	Items           map[[2]string]pipeline.Change
	Selector        pipeline.Selector
}

func (w *world) apply(set *pipeline.ChangeSet) {
	if set == nil {
		return
	}
	if w.Items == nil || set.Intent == pipeline.Full {
		*w = world{Delivered: true, Full: set.Intent == pipeline.Full, Items: map[[2]string]pipeline.Change{}}
	}
	if set.Intent != pipeline.None {
		w.Selector = set.Selector
	}
	for _, c := range set.Changes {
		id := [2]string{string(c.Kind), c.Key}
		if w.Items[id] = c; c.Deleted && w.Full {
			delete(w.Items, id)
		}
	}
}

// plainFDv2 reads events up to a goodbye, and reports whether they are valid.
func plainFDv2(events []json.RawMessage) (w world, directed, valid bool) {
	var open pipeline.ChangeSet
	for _, raw := range events {
		name, _ := objectOf(raw).text("event")
		data := objectOf(objectOf(raw)["data"])
		version, hasVersion := data.version()
		switch name {
		case "server-intent":
			code, _ := objectOf(append(listOf(data["payloads"]), nil)[0]).text("intentCode")
			open = pipeline.ChangeSet{Intent: map[string]pipeline.Intent{"xfer-full": pipeline.Full, "xfer-changes": pipeline.Partial, "none": pipeline.Partial}[code]}
			if open.Intent == 0 {
				return w, false, false
			}
			if code == "none" {
				w.apply(&pipeline.ChangeSet{Intent: pipeline.None})
			}
		case "put-object", "delete-object":
			kind, _ := data.text("kind")
			key, hasKey := data.text("key")
			c := pipeline.Delete(pipeline.Kind(kind), key, version)
			if name == "put-object" {
				c = pipeline.Put(c.Kind, key, version, data["object"])
			}
			if open.Intent == 0 || kind == "" || !hasKey || !hasVersion || !c.Deleted && (c.Object == nil || string(c.Object) == "null") {
				return w, false, false
			}
			open.Changes = append(open.Changes, c)
		case "payload-transferred":
			state, hasState := data.text("state")
			if open.Intent == 0 || !hasState || !hasVersion {
				return w, false, false
			}
			open.Selector = pipeline.Selector{State: state, Version: version}
			w.apply(&open)
			open = pipeline.ChangeSet{Intent: pipeline.Partial}
		case "error":
			open.Changes = nil
		case "goodbye":
			return w, data["protocolFallbackTTL"] != nil && string(data["protocolFallbackTTL"]) != "null", true
		}
	}
	return w, false, true
}

func FuzzFDv2(f *testing.F) {
	f.Add([]byte(pollBody(xferFull, putA, putB, done1, deleteA, serverError, done2, `goodbye {"protocolFallbackTTL":1}`)))
	f.Add([]byte(pollBody(upToDate, deleteA, putA, done1, "heart-beat {}")))
	for _, events := range invalidFDv2 {
		f.Add([]byte(pollBody(events...)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		outcome, err := protocol.DecodePoll(iotest.HalfReader(bytes.NewReader(body)))
		if !json.Valid(body) {
			require.Error(t, err)
			return
		}
		events := listOf(objectOf(body)["events"])
		want, directed, valid := plainFDv2(events)
		require.Equal(t, valid && (want.Delivered || directed), err == nil, "poll: %v", err)
		if err == nil {
			var got world
			got.apply(outcome.Data)
			require.Equal(t, want, got)
			require.Equal(t, directed, outcome.Fallback != nil)
		}

		var (
			streamed world
			d        protocol.Decoder
		)
		outcome, err = protocol.Outcome{}, nil
		for i := 0; i < len(events) && err == nil && !outcome.Goodbye; i++ {
			name, _ := objectOf(events[i]).text("event")
			outcome, err = d.Decode(name, objectOf(events[i])["data"])
			streamed.apply(outcome.Data)
		}
		require.Equal(t, valid, err == nil, "stream: %v", err)
		require.Equal(t, want, streamed)
	})
}

func plainFDv1(body []byte) (w world, valid bool) {
	w.apply(&pipeline.ChangeSet{Intent: pipeline.Full})
	sections := objectOf(body)
	for _, kind := range []pipeline.Kind{pipeline.KindFlag, pipeline.KindSegment} {
		section := sections[string(kind)+"s"]
		if objectOf(section) == nil && (kind == pipeline.KindFlag || section != nil && string(section) != "null") {
			return w, false
		}
		for key, raw := range objectOf(section) {
			version, _ := objectOf(raw).version()
			switch {
			case string(raw) == "null" || string(objectOf(raw)["deleted"]) == "true":
			case raw[0] != '{':
				return w, false
			default:
				w.Items[[2]string{string(kind), key}] = pipeline.Put(kind, key, version, raw)
			}
		}
	}
	return w, true
}

func FuzzFDv1(f *testing.F) {
	for body := range fdv1Bodies {
		f.Add([]byte(body))
	}
	f.Add([]byte(`{"path":"/flags/a","data":{"version":6},"version":7}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		polled, pollErr := protocol.DecodeFDv1Poll(iotest.HalfReader(bytes.NewReader(body)))
		if !json.Valid(body) {
			require.Error(t, pollErr)
			return
		}
		requirePlainChanges(t, body)
		put, putErr := new(protocol.FDv1Decoder).Decode("put", slices.Concat([]byte(`{"data":`), body, []byte("}")))
		want, valid := plainFDv1(body)
		require.Equal(t, valid, pollErr == nil, "poll: %v", pollErr)
		require.Equal(t, valid, putErr == nil, "put: %v", putErr)
		if valid {
			var got world
			got.apply(polled.Data)
			require.Equal(t, want, got)
			require.Equal(t, polled, put)
		}
	})
}

// requirePlainChanges reads data as a patch and as a delete.
func requirePlainChanges(t *testing.T, data []byte) {
	path, hasPath := objectOf(data).text("path")
	parts := strings.SplitN(path, "/", 3)
	known := len(parts) == 3 && parts[0] == "" && (parts[1] == "flags" || parts[1] == "segments")
	for event, versioned := range map[string]json.RawMessage{"patch": objectOf(data)["data"], "delete": data} {
		var d protocol.FDv1Decoder
		_, err := feed(&d, `put {"data":{"flags":{}}}`)
		require.NoError(t, err)
		outcome, err := d.Decode(event, data)
		version, hasVersion := objectOf(versioned).version()
		require.Equal(t, hasPath && (!known || hasVersion), err == nil, "%s: %v", event, err)
		if !known || !hasVersion {
			require.Nil(t, outcome.Data)
			continue
		}
		want := pipeline.Delete(pipeline.Kind(strings.TrimSuffix(parts[1], "s")), parts[2], version)
		if event == "patch" && string(objectOf(versioned)["deleted"]) != "true" {
			want = pipeline.Put(want.Kind, want.Key, version, versioned)
		}
		require.Equal(t, []pipeline.Change{want}, outcome.Data.Changes)
	}
}
