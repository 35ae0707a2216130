package store

import (
	"bytes"
	"hash/maphash"
	"iter"

	"github.com/flagpipe/flagpipe/pipeline"
)

// The table has three levels of 16: a key's hash picks a limb, a branch of that,
// then a leaf. A change copies the root and one of each.
const (
	levelBits = 4
	fanout    = 1 << levelBits
	cellBits  = 3 * levelBits
	cells     = 1 << cellBits
)

// One seed for the process puts a key in the same leaf of every snapshot, which
// is what lets Diff compare them leaf by leaf.
var seed = maphash.MakeSeed()

type hash uint32

func hashOf(key string) hash { return hash(maphash.String(seed, key) >> 32) }

func (h hash) cell() cell { return cell(h >> (32 - cellBits)) }

// A cell is a leaf's place in the table.
type cell uint

func (c cell) limb() int   { return int(c >> (2 * levelBits) % fanout) }
func (c cell) branch() int { return int(c >> levelBits % fanout) }
func (c cell) leaf() int   { return int(c % fanout) }

func (s *Snapshot) leaf(c cell) leaf { return s.limbs[c.limb()].branch(c.branch()).leaf(c.leaf()) }

// leaves yields those that are not empty.
func (s *Snapshot) leaves() iter.Seq[leaf] {
	return func(yield func(leaf) bool) {
		for c := cell(0); c < cells; c += fanout {
			b := s.limbs[c.limb()].branch(c.branch())
			for i := 0; b != nil && i < fanout; i++ {
				if l := b.leaves[i]; len(l) > 0 && !yield(l) {
					return
				}
			}
		}
	}
}

// A nil limb is empty.
type limb [fanout]*branch

// clone returns a limb whose branches may be replaced.
func (l *limb) clone() *limb {
	if l == nil {
		return new(limb)
	}
	return new(*l)
}

func (l *limb) branch(i int) *branch {
	if l == nil {
		return nil
	}
	return l[i]
}

// A nil branch is empty.
type branch struct {
	leaves [fanout]leaf
	sums   sumCache
}

// clone returns a branch whose leaves may be replaced.
func (b *branch) clone() *branch {
	if b == nil {
		return new(branch)
	}
	c := &branch{leaves: b.leaves}
	c.sums.inherit(&b.sums)
	return c
}

func (b *branch) leaf(i int) leaf {
	if b == nil {
		return nil
	}
	return b.leaves[i]
}

// A leaf is sorted by hash.
type leaf []entry

type entry struct {
	hash   hash
	origin *Origin // nil if none was given
	pipeline.Item
}

// find returns where the key is or, if it is absent, where it belongs.
func (l leaf) find(h hash, kind pipeline.Kind, key string) (int, bool) {
	// Hashes are uniform, so the bits below the levels say about where to
	// look. That touches fewer cache lines than a binary search.
	i := int(uint64(h<<cellBits) * uint64(len(l)) >> 32)
	for i > 0 && l[i-1].hash >= h {
		i--
	}
	for ; i < len(l) && l[i].hash <= h; i++ {
		if l[i].is(h, kind, key) {
			return i, true
		}
	}
	return i, false
}

// is reports whether the two leaves are the same memory.
func (l leaf) is(other leaf) bool {
	return len(l) == len(other) && (len(l) == 0 || &l[0] == &other[0])
}

// lookup returns l's entry for the key of e, or nil. It tries index likely first,
// since two versions of a leaf mostly have the same keys.
func (l leaf) lookup(e *entry, likely int) *entry {
	if likely < len(l) && l[likely].is(e.hash, e.Kind, e.Key) {
		return &l[likely]
	}
	if i, found := l.find(e.hash, e.Kind, e.Key); found {
		return &l[i]
	}
	return nil
}

func (e *entry) is(h hash, kind pipeline.Kind, key string) bool {
	return e.hash == h && e.Key == key && e.Kind == kind
}

func (e *entry) sameBytes(other *entry) bool {
	return other != nil && bytes.Equal(e.Object, other.Object)
}
