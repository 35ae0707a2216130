package relay

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A document is a poll's body, or a stream's next events. It is a sequence of chunks
// that other documents share, and holds next to nothing of its own.
type document struct {
	full   bool
	chunks iter.Seq[*chunk]
	tag    string // what tells its content apart, for an ETag

	gzipOnce sync.Once
	gzipEnd  []byte
}

func (d *document) plain(yield func([]byte) bool) {
	for c := range d.chunks {
		if !yield(c.plain) {
			return
		}
	}
}

// gzipped yields one ordinary gzip stream.
func (d *document) gzipped(yield func([]byte) bool) {
	d.gzipOnce.Do(func() {
		if d.full {
			compressAll(d.chunks)
		}
		d.gzipEnd = gzipEnd(d.chunks)
	})
	if !yield(gzipHeader) {
		return
	}
	for c := range d.chunks {
		if !yield(c.blocks()) {
			return
		}
	}
	yield(d.gzipEnd)
}

type documentKey struct {
	format format
	behind int
	item   pipeline.ItemID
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
			return &document{full: true, chunks: slices.Values(s.fullChunks(f)), tag: string(s.selector)}
		})
	}
	return s.documents.get(documentKey{format: f, behind: p.behind}, func() *document {
		return &document{chunks: s.deltaChunks(f, p.behind), tag: string(s.selector)}
	})
}

// item returns the object of one of s's items. Its tag outlasts changes to the others.
func (s *state) item(item pipeline.Item) *document {
	return s.documents.get(documentKey{format: oneItem, item: item.ID()}, func() *document {
		sum := sha256.Sum256(item.Object)
		return &document{chunks: slices.Values([]*chunk{{plain: item.Object}}), tag: hex.EncodeToString(sum[:16])}
	})
}

func (s *state) deltaChunks(f format, behind int) iter.Seq[*chunk] {
	i := intentChanges
	if behind == 0 {
		i = intentNone
	}
	opening, closing := &chunk{}, &chunk{}
	if f != fdv1Stream {
		opening.plain, closing.plain = f.opening(i), f.closing(i, s.selector)
	}
	return func(yield func(*chunk) bool) {
		if !yield(opening) {
			return
		}
		for c := range s.delta(behind) {
			if !yield(c.in(f)) {
				return
			}
		}
		yield(closing)
	}
}

func (s *state) fullChunks(f format) []*chunk {
	between := func(opening string, middle []*chunk, closing string) []*chunk {
		return slices.Concat([]*chunk{text(opening)}, middle, []*chunk{text(closing)})
	}
	if f == fdv2Stream || f == fdv2Poll {
		return between(string(f.opening(intentFull)), s.pages.events(f, s.served), string(f.closing(intentFull, s.selector)))
	}
	flags := s.pages.members(pipeline.KindFlag, s.served)
	if f == flagsOnly {
		return between("{", flags, "}")
	}
	segments := s.pages.members(pipeline.KindSegment, s.served)
	body := slices.Concat(between(`{"flags":{`, flags, "}"), between(`,"segments":{`, segments, "}}"))
	if f == fdv1Poll {
		return body
	}
	return between("event: put\ndata: "+`{"path":"/","data":`, body, "}\n\n")
}
