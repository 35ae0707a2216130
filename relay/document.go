package relay

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
)

// maxCachedBehind bounds the deltas that a state keeps. One from further back
// is encoded for its client alone.
const maxCachedBehind = 16

// A document is a poll's body, or a stream's next events. It is encoded when
// first wanted, and every client is sent the same bytes.
type document struct {
	full    bool
	plain   func() [][]byte
	gzipped func() [][]byte
	tag     func() string // what tells its content apart, for an ETag
}

func newDocument(encode func() [][]byte) *document {
	d := &document{plain: sync.OnceValue(encode)}
	d.gzipped = sync.OnceValue(func() [][]byte { return [][]byte{compress(d.plain())} })
	return d
}

var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func compress(parts [][]byte) []byte {
	var out bytes.Buffer
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&out)
	for _, part := range parts {
		_, _ = w.Write(part) // a Buffer takes everything
	}
	_ = w.Close()
	return out.Bytes()
}

type documentKey struct {
	format format
	behind int
	item   pipeline.ItemID
}

type documentCache struct {
	mu        sync.Mutex
	documents map[documentKey]*document
}

func (c *documentCache) get(key documentKey, create func() *document) *document {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.documents[key]
	if d == nil {
		if c.documents == nil {
			c.documents = map[documentKey]*document{}
		}
		d = create()
		c.documents[key] = d
	}
	return d
}

// transfer returns what brings a client at p up to s.
func (s *state) transfer(f format, p position) *document {
	behind := p.behind
	if s.needsFull(p) {
		behind = unplaced
	}
	create := func() *document {
		d := newDocument(func() [][]byte { return s.encode(f, behind) })
		tag := string(s.selector)
		d.full, d.tag = behind == unplaced, func() string { return tag }
		return d
	}
	if behind > maxCachedBehind {
		return create()
	}
	return s.documents.get(documentKey{format: f, behind: behind}, create)
}

// item returns the object of one of s's items. Its tag outlasts changes to the others.
func (s *state) item(item pipeline.Item) *document {
	return s.documents.get(documentKey{format: oneItem, item: item.ID()}, func() *document {
		d := newDocument(func() [][]byte { return [][]byte{item.Object} })
		d.tag = sync.OnceValue(func() string {
			sum := sha256.Sum256(item.Object)
			return hex.EncodeToString(sum[:16])
		})
		return d
	})
}

func (s *state) encode(f format, behind int) [][]byte {
	if behind == unplaced {
		return s.encodeFull(f)
	}
	var b []byte
	i := intentChanges
	if behind == 0 {
		i = intentNone
	}
	if f != fdv1Stream {
		b = f.opening(i)
	}
	for _, c := range s.delta(behind) {
		b = f.appendChange(b, c)
	}
	if f != fdv1Stream {
		b = append(b, f.closing(i, s.selector)...)
	}
	return [][]byte{b}
}

func (s *state) encodeFull(f format) [][]byte {
	text := func(t string) [][]byte { return [][]byte{[]byte(t)} }
	if f == fdv2Stream || f == fdv2Poll {
		return slices.Concat([][]byte{f.opening(intentFull)}, s.pages.events(f, s.snapshot), [][]byte{f.closing(intentFull, s.selector)})
	}
	flags := slices.Concat(text("{"), s.pages.members(pipeline.KindFlag, s.snapshot), text("}"))
	if f == flagsOnly {
		return flags
	}
	body := slices.Concat(text(`{"flags":`), flags, text(`,"segments":{`), s.pages.members(pipeline.KindSegment, s.snapshot), text("}}"))
	if f == fdv1Poll {
		return body
	}
	return slices.Concat(text("event: put\ndata: "+`{"path":"/","data":`), body, text("}\n\n"))
}
