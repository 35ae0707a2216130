package relay

import (
	"bytes"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/internal/schema"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A full transfer is encoded in pages, by the hash of each key, and a state
// reuses the pages that have not changed. One change then costs one page, and
// clients that stall on different states share nearly all that they hold on to.
const pageCount = 64

// A pageCache has the latest pages of each list that a full transfer may contain.
type pageCache struct {
	streamEvents, pollEvents, flags, segments, wholeFlags pagedList
}

// events returns a put-object for every item.
func (c *pageCache) events(f format, s *store.Snapshot) []*chunk {
	list := &c.streamEvents
	if f == fdv2Poll {
		list = &c.pollEvents
	}
	return list.encode(s, func(pipeline.Kind) bool { return true }, func(b []byte, item pipeline.Item) []byte {
		return f.appendChange(b, pipeline.Change{Item: item})
	})
}

// members returns what is between the braces of an FDv1 section.
func (c *pageCache) members(f format, kind pipeline.Kind, s *store.Snapshot) (chunks []*chunk) {
	list, appendItem, comma := &c.flags, appendMember, text(",")
	switch {
	case kind == pipeline.KindSegment:
		list = &c.segments
	case f == flagsOnly:
		list, appendItem = &c.wholeFlags, func(b []byte, item pipeline.Item) []byte {
			item.Object = schema.Whole(item)
			return appendMember(b, item)
		}
	}
	for i, page := range list.encode(s, func(k pipeline.Kind) bool { return k == kind }, appendItem) {
		if i > 0 {
			chunks = append(chunks, comma)
		}
		chunks = append(chunks, page)
	}
	return chunks
}

type pagedList struct {
	mu       sync.Mutex
	snapshot *store.Snapshot // the one that the pages are of
	pages    [pageCount]page
}

type page struct {
	items   []pipeline.Item // sorted, so that every process encodes the same bytes
	encoded *chunk          // nil since the last change
}

// encode returns the pages of s that are not empty.
func (l *pagedList) encode(s *store.Snapshot, wanted func(pipeline.Kind) bool, appendItem func([]byte, pipeline.Item) []byte) (chunks []*chunk) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range s.Diff(l.snapshot) {
		if wanted(c.Kind) {
			l.pages[crc32.ChecksumIEEE([]byte(c.Key))%pageCount].apply(c)
		}
	}
	l.snapshot = s

	var scratch []byte
	for at := range l.pages {
		p := &l.pages[at]
		if len(p.items) == 0 {
			continue
		}
		if p.encoded == nil {
			scratch = scratch[:0]
			for _, item := range p.items {
				scratch = appendItem(scratch, item)
			}
			p.encoded = &chunk{plain: bytes.Clone(scratch)}
		}
		chunks = append(chunks, p.encoded)
	}
	return chunks
}

func (p *page) apply(c pipeline.Change) {
	p.encoded = nil
	i, found := slices.BinarySearchFunc(p.items, c.ID(), func(item pipeline.Item, id pipeline.ItemID) int { return item.ID().Compare(id) })
	switch {
	case c.Deleted:
		p.items = slices.Delete(p.items, i, i+1) // Diff lists a deletion only of what was held
	case found:
		p.items[i] = c.Item
	default:
		p.items = slices.Insert(p.items, i, c.Item)
	}
}
