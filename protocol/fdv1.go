package protocol

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
)

// DecodeFDv1Poll reads the body of an FDv1 poll as a Full with no selector. Its
// errors are those of [DecodePoll].
func DecodeFDv1Poll(r io.Reader) (Outcome, error) {
	s := newBodyScanner(r)
	s.mark()
	entries, malformed := readBody(s)
	if err := cmp.Or(s.finish(), malformed); err != nil {
		return Outcome{}, err
	}
	return fullOf(entries), nil
}

func fullOf(entries []pipeline.Change) Outcome {
	return Outcome{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: withoutDeletions(entries)}}
}

// readBody returns a body's entries, the null and deleted ones as deletions.
func readBody(s *scanner) (entries []pipeline.Change, malformed error) {
	hasFlags := false
	for name := range s.members() {
		kind := kindOfSection(string(name))
		if kind == "" || s.at('n') {
			s.skip()
			continue
		}
		if !s.at('{') {
			malformed = invalid(fmt.Sprintf(`"%ss" is not an object`, kind))
		}
		hasFlags = hasFlags || kind == pipeline.KindFlag
		for name := range s.members() {
			key := string(name)
			null := s.at('n')
			entry, _ := readObject(s)
			if entry.Object == nil && !entry.Deleted && !null {
				malformed = invalid(fmt.Sprintf("the %s %q is not an object", kind, key))
			}
			entry.Kind, entry.Key, entry.Deleted = kind, key, entry.Deleted || null
			entries = appendChange(entries, entry)
		}
	}
	if !hasFlags {
		return nil, invalid(`the body has no "flags"`)
	}
	return entries, malformed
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
	if !s.at('{') {
		s.skip()
		return c, false
	}
	mark := s.mark()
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
	if !c.Deleted {
		c.Object = s.objectSince(mark)
	}
	return c, hasVersion
}

// An FDv1Decoder turns the events of one FDv1 stream into change sets, which
// have no selector. The zero value is ready to use. After an error, start a new
// stream with a new FDv1Decoder.
type FDv1Decoder struct {
	scanner  scanner
	versions map[pipeline.ItemID]int // the last seen, deletions included; nil before the first put
}

// Decode takes the stream's next event. It ignores names and paths that it does
// not know, and a change whose version is not higher than the last for its key.
func (d *FDv1Decoder) Decode(event string, data []byte) (out Outcome, err error) {
	d.scanner.load(data)
	defer d.scanner.load(nil) // lets go of the caller's buffer
	switch event {
	case "put":
		out, err = d.put(&d.scanner)
	case "patch", "delete":
		out, err = d.change(&d.scanner, event == "delete")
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
	)
	for name := range s.members() {
		switch string(name) {
		case "path":
			path, _ = readString(s)
		case "data":
			entries, malformed = readBody(s)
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
	for _, e := range entries {
		d.versions[e.ID()] = e.Version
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
		return Outcome{}, invalid(fmt.Sprintf("the change to %q has no whole-number version", id.Key))
	case d.versions == nil:
		return Outcome{}, invalid("a change came before the first put")
	}
	if last, seen := d.versions[id]; seen && c.Version <= last {
		return Outcome{}, nil
	}
	d.versions[id] = c.Version
	c.Kind, c.Key = id.Kind, id.Key
	return Outcome{Data: &pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{c}}}, nil
}

func parsePath(path string) (id pipeline.ItemID, known bool) {
	path, rooted := strings.CutPrefix(path, "/")
	section, key, hasKey := strings.Cut(path, "/")
	id = pipeline.ItemID{Kind: kindOfSection(section), Key: key}
	return id, rooted && id.Kind != "" && hasKey
}
