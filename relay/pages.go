package relay

import (
	"bytes"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A full transfer is encoded in pages, by the hash of each key, and a state
// reuses the pages that have not changed. One change then costs one page, and
// clients that stall on different states share nearly all that they hold on to.
const pageCount = 64

// A pageCache has the latest pages of each list that a full transfer may contain.
type pageCache struct {
	streamEvents, pollEvents, flags, segments pagedList
}

// events returns a put-object for every item.
func (c *pageCache) events(f format, s *store.Snapshot) [][]byte {
	list := &c.streamEvents
	if f == fdv2Poll {
		list = &c.pollEvents
	}
	return list.encode(s, func(pipeline.Kind) bool { return true }, func(b []byte, item pipeline.Item) []byte {
		return f.appendChange(b, pipeline.Change{Item: item})
	})
}

// members returns what is between the braces of an FDv1 section.
func (c *pageCache) members(kind pipeline.Kind, s *store.Snapshot) [][]byte {
	list := &c.flags
	if kind == pipeline.KindSegment {
		list = &c.segments
	}
	parts := list.encode(s, func(k pipeline.Kind) bool { return k == kind }, appendMember)
	if len(parts) > 0 {
		parts[0] = parts[0][len(","):]
	}
	return parts
}

type pagedList struct {
	mu    sync.Mutex
	pages [pageCount]page
}

type page struct {
	items   []pipeline.Item
	encoded []byte
}

// encode returns the pages that are not empty. Their order is the same in every process.
func (l *pagedList) encode(s *store.Snapshot, wanted func(pipeline.Kind) bool, appendItem func([]byte, pipeline.Item) []byte) (parts [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	grouped := make([][]pipeline.Item, pageCount)
	for item := range s.All() {
		if wanted(item.Kind) {
			at := crc32.ChecksumIEEE([]byte(item.Key)) % pageCount
			grouped[at] = append(grouped[at], item)
		}
	}
	var scratch []byte
	for at, items := range grouped {
		slices.SortFunc(items, compareItems)
		p := &l.pages[at]
		if !slices.EqualFunc(items, p.items, sameItem) {
			scratch = scratch[:0]
			for _, item := range items {
				scratch = appendItem(scratch, item)
			}
			*p = page{items: items, encoded: bytes.Clone(scratch)}
		}
		if len(p.encoded) > 0 {
			parts = append(parts, p.encoded)
		}
	}
	return parts
}

func sameItem(a, b pipeline.Item) bool {
	return a.ID() == b.ID() && a.Version == b.Version && bytes.Equal(a.Object, b.Object)
}
