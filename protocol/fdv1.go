package protocol

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
)

// DecodeFDv1Poll is [FDv1Decoder.DecodePoll] with no limit.
func DecodeFDv1Poll(r io.Reader) (Outcome, error) { return new(FDv1Decoder).DecodePoll(r) }

// DecodePoll reads the body of an FDv1 poll as a Full with no selector. It leaves
// d as it was. Its errors are those of the function [DecodePoll].
func (d *FDv1Decoder) DecodePoll(r io.Reader) (Outcome, error) {
	s := scanBody(r)
	entries, malformed := readBody(&s, &allowance{limit: d.MaxBytes})
	if err := cmp.Or(s.finish(), malformed); err != nil {
		return Outcome{}, err
	}
	return fullOf(entries), nil
}

func fullOf(entries []pipeline.Change) Outcome {
	return Outcome{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: withoutDeletions(entries)}}
}

// readBody returns a body's entries, the null and deleted ones as deletions.
// Running out of room stops the scanner.
func readBody(s *scanner, room *allowance) (_ []pipeline.Change, malformed error) {
	var entries changeList
	var flagFile error
	hasFlags := false
	for name := range s.members() {
		kind := kindOfSection(string(name))
		if string(name) == "flagValues" && s.peek() != 'n' {
			flagFile = invalid(`the body has "flagValues", so it is a flag file: read it with package transport/file`)
		}
		if kind == "" || s.peek() == 'n' {
			s.skip()
			continue
		}
		if s.peek() != '{' && malformed == nil {
			malformed = invalid(fmt.Sprintf(`"%ss" is not an object`, kind))
		}
		hasFlags = hasFlags || kind == pipeline.KindFlag
		for name := range s.members() {
			key := string(name)
			null := s.peek() == 'n'
			entry, _ := readObject(s)
			if entry.Object == nil && !entry.Deleted && !null && malformed == nil {
				malformed = invalid(fmt.Sprintf("the %s %s is not an object", kind, quote(key)))
			}
			entry.Kind, entry.Key, entry.Deleted = kind, key, entry.Deleted || null
			entries.add(entry)
			if s.err == nil {
				s.err = room.take(len(key) + len(entry.Object))
			}
		}
	}
	switch {
	case s.err != nil:
		return nil, s.err
	case flagFile != nil:
		return nil, flagFile
	case !hasFlags:
		return nil, invalid(`the body has no "flags"`)
	default:
		return entries.join(), malformed
	}
}

func kindOfSection(name string) pipeline.Kind {
	switch name {
	case "flags":
		return pipeline.KindFlag
	case "segments":
		return pipeline.KindSegment
	default:
		return ""
	}
}

// readObject reads a flag or a segment, with the version and the deletion mark
// that FDv1 keeps inside it. Any other value gives the zero Change.
func readObject(s *scanner) (c pipeline.Change, hasVersion bool) {
	if s.peek() != '{' {
		s.skip()
		return c, false
	}
	s.startObject()
	for name := range s.members() {
		switch string(name) {
		case "version":
			c.Version, hasVersion = s.int()
		case "deleted":
			c.Deleted = string(s.value()) == "true"
		default:
			s.skip()
		}
	}
	if object := s.endObject(); !c.Deleted && s.err == nil {
		c.Object = bytes.Clone(object)
	}
	return c, hasVersion
}

// An FDv1Decoder turns the events of one FDv1 stream into change sets, which
// have no selector. The zero value is ready to use. After an error, start a new
// stream with a new FDv1Decoder.
type FDv1Decoder struct {
	// MaxBytes is the caller's limit on the size of a transfer, or zero for none.
	// An entry takes far more memory than the few bytes that can send it, so each
	// counts as at least 128 bytes, and a body or a put with too many is refused.
	// So is a stream that goes on to name too many keys.
	MaxBytes int64

	versions map[pipeline.ItemID]int // the last seen, deletions included; nil before the first put
	room     allowance               // what versions holds
}

// Decode takes the stream's next event. It ignores names and paths that it does
// not know, and a change whose version is not higher than the last for its key.
func (d *FDv1Decoder) Decode(event string, data []byte) (out Outcome, err error) {
	s := scanBytes(data)
	switch event {
	case "put":
		out, err = d.put(&s)
	case "patch", "delete":
		out, err = d.change(&s, event == "delete")
	}
	if err != nil {
		return Outcome{}, fmt.Errorf("%s: %w", event, err)
	}
	return out, nil
}

func (d *FDv1Decoder) put(s *scanner) (Outcome, error) {
	var (
		path      string
		entries   []pipeline.Change
		malformed = invalid("the event has no data")
		room      = allowance{limit: d.MaxBytes}
	)
	for name := range s.members() {
		switch string(name) {
		case "path":
			path, _ = readString(s)
		case "data":
			entries, malformed = readBody(s, &room)
		default:
			s.skip()
		}
	}
	if err := s.finish(); err != nil || path != "" && path != "/" {
		return Outcome{}, err
	}
	if malformed != nil {
		return Outcome{}, malformed
	}
	d.versions = make(map[pipeline.ItemID]int, len(entries))
	d.room = allowance{limit: d.MaxBytes}
	for _, e := range entries {
		if err := d.remember(e.ID(), e.Version); err != nil {
			return Outcome{}, err
		}
	}
	return fullOf(entries), nil
}

func (d *FDv1Decoder) change(s *scanner, deletion bool) (Outcome, error) {
	var (
		path                string
		hasPath, hasVersion bool
		c                   = pipeline.Change{Deleted: deletion}
	)
	for name := range s.members() {
		switch {
		case string(name) == "path":
			path, hasPath = readString(s)
		case string(name) == "data" && !deletion:
			c, hasVersion = readObject(s)
		case string(name) == "version" && deletion:
			c.Version, hasVersion = s.int()
		default:
			s.skip()
		}
	}
	if err := s.finish(); err != nil {
		return Outcome{}, err
	}
	id, known := parsePath(path)
	switch {
	case !hasPath:
		return Outcome{}, invalid("the event has no path")
	case !known:
		return Outcome{}, nil
	case !hasVersion:
		return Outcome{}, invalid(fmt.Sprintf("the change to %s has no whole-number version", quote(id.Key)))
	case d.versions == nil:
		return Outcome{}, invalid("a change came before the first put")
	}
	if last, seen := d.versions[id]; seen && c.Version <= last {
		return Outcome{}, nil
	}
	if err := d.remember(id, c.Version); err != nil {
		return Outcome{}, err
	}
	c.Kind, c.Key = id.Kind, id.Key
	return Outcome{Data: &pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{c}}}, nil
}

// remember fails once the stream has named too many keys. The next stream's put
// starts the count again, without those that were deleted.
func (d *FDv1Decoder) remember(id pipeline.ItemID, version int) error {
	known := len(d.versions)
	d.versions[id] = version
	if len(d.versions) == known {
		return nil
	}
	return d.room.take(len(id.Key))
}

func parsePath(path string) (id pipeline.ItemID, known bool) {
	path, rooted := strings.CutPrefix(path, "/")
	section, key, hasKey := strings.Cut(path, "/")
	id = pipeline.ItemID{Kind: kindOfSection(section), Key: key}
	return id, rooted && id.Kind != "" && hasKey
}
