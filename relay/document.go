package relay

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/internal/schema"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A document is a poll's body, or a stream's next events: a head, a delta and a tail,
// any of which may be empty. It shares its chunks with other documents, and holds
// next to nothing of its own.
type document struct {
	head  []*chunk
	delta delta
	tail  []*chunk

	full bool
	tag  string // what tells its content apart, for an ETag

	gzipOnce sync.Once
	gzipEnd  []byte
}

// chunks yields the document's chunks in order.
func (d *document) chunks(yield func(*chunk) bool) {
	for _, c := range d.head {
		if !yield(c) {
			return
		}
	}
	for c := range d.delta.chunks {
		if !yield(c) {
			return
		}
	}
	for _, c := range d.tail {
		if !yield(c) {
			return
		}
	}
}

// A coding writes a document in one of HTTP's content codings.
type coding func(*document, io.Writer) error

func (d *document) writePlain(w io.Writer) error {
	for c := range d.chunks {
		if _, err := w.Write(c.plain); err != nil {
			return err
		}
	}
	return nil
}

// writeGzip writes one ordinary gzip stream.
func (d *document) writeGzip(w io.Writer) error {
	d.gzipOnce.Do(func() {
		compressAll(d.head)
		d.gzipEnd = gzipEnd(d.chunks)
	})
	if _, err := w.Write(gzipHeader); err != nil {
		return err
	}
	for c := range d.chunks {
		if _, err := w.Write(c.blocks()); err != nil {
			return err
		}
	}
	_, err := w.Write(d.gzipEnd)
	return err
}

type documentKey struct {
	format  format
	behind  int
	item    pipeline.ItemID
	lifting bool
}

// A documentCache has at most one document for each format and position, and one for each item.
type documentCache struct {
	mu        sync.Mutex
	documents map[documentKey]func() *document
}

// get calls create outside the lock, so that a full transfer delays no delta.
func (c *documentCache) get(key documentKey, create func() *document) *document {
	c.mu.Lock()
	once := c.documents[key]
	if once == nil {
		if c.documents == nil {
			c.documents = map[documentKey]func() *document{}
		}
		once = sync.OnceValue(create)
		c.documents[key] = once
	}
	c.mu.Unlock()
	return once()
}

// transfer returns what brings a client at p up to s.
func (s *state) transfer(f format, p position) *document {
	if s.needsFull(p) {
		return s.documents.get(documentKey{format: f, behind: unplaced}, func() *document {
			d := &document{full: true, head: s.fullChunks(f), tag: string(s.name)}
			if f == fdv1Poll {
				d.tag = string(s.selector)
			}
			return d
		})
	}
	return s.documents.get(documentKey{format: f, behind: p.behind}, func() *document { return s.deltaDocument(f, p.behind) })
}

// item returns the object of one of s's items. Its tag outlasts changes to the others.
func (s *state) item(item pipeline.Item) *document {
	return s.documents.get(documentKey{format: oneItem, item: item.ID()}, func() *document {
		sum := sha256.Sum256(item.Object)
		return &document{head: []*chunk{{plain: schema.Whole(item)}}, tag: hex.EncodeToString(sum[:16])}
	})
}

func (s *state) deltaDocument(f format, behind int) *document {
	d := &document{delta: s.delta(f, behind), tag: string(s.name)}
	if f == fdv1Stream {
		for i, c := range slices.Backward(d.delta.changes) {
			if c.stateNumber > d.delta.after && sdkcheck.Known(c.Kind) { // the last event, which gets the id
				d.delta.changes, d.tail = d.delta.changes[:i], []*chunk{{plain: bytes.TrimSuffix(c.in(f).plain, []byte("\n"))}, text(s.eventID())}
				break
			}
		}
		return d
	}
	i := intentChanges
	if behind == 0 {
		i = intentNone
	}
	d.head = []*chunk{{plain: f.opening(i)}}
	if closing := f.closing(i, s.selector); len(closing) > 0 {
		d.tail = []*chunk{{plain: closing}}
	}
	return d
}

// eventID ends an FDv1 event. That protocol has no selector, but a client of
// any event stream returns the last id when it reconnects.
func (s *state) eventID() string { return "id: " + string(s.selector) + "\n\n" }

func (s *state) fullChunks(f format) []*chunk {
	between := func(opening string, middle []*chunk, closing string) []*chunk {
		return slices.Concat([]*chunk{text(opening)}, middle, []*chunk{text(closing)})
	}
	if f == fdv2Stream || f == fdv2Poll {
		return between(string(f.opening(intentFull)), s.pages.events(f, s.served), string(f.closing(intentFull, s.selector)))
	}
	flags := s.pages.members(f, pipeline.KindFlag, s.served)
	if f == flagsOnly {
		return between("{", flags, "}")
	}
	segments := s.pages.members(f, pipeline.KindSegment, s.served)
	body := slices.Concat(between(`{"flags":{`, flags, "}"), between(`,"segments":{`, segments, "}}"))
	if f == fdv1Poll {
		return body
	}
	return between("event: put\ndata: "+`{"path":"/","data":`, body, "}\n"+s.eventID())
}
