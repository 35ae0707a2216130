package store

import (
	"bytes"
	"hash/maphash"

	"github.com/flagpipe/flagpipe/pipeline"
)

// The table has two levels of 64: a key's hash picks a branch, then a leaf.
// A change copies the root, one branch and one leaf.
const (
	levelBits = 6
	fanout    = 1 << levelBits
)

// One seed for the process puts a key in the same leaf of every snapshot, which
// is what lets Diff compare them leaf by leaf.
var seed = maphash.MakeSeed()

type hash uint32

func hashOf(key string) hash { return hash(maphash.String(seed, key) >> 32) }

func (h hash) branch() int { return int(h >> (32 - levelBits)) }
func (h hash) leaf() int   { return int(h>>(32-2*levelBits)) % fanout }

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
	// Hashes are uniform, so the bits below the two levels say about where to
	// look. That touches fewer cache lines than a binary search.
	i := int(uint64(h<<(2*levelBits)) * uint64(len(l)) >> 32)
	for i > 0 && l[i-1].hash >= h {
		i--
	}
	for ; i < len(l) && l[i].hash <= h; i++ {
		if e := &l[i]; e.hash == h && e.Key == key && e.Kind == kind {
			return i, true
		}
	}
	return i, false
}

// is reports whether the two leaves are the same memory.
func (l leaf) is(other leaf) bool {
	return len(l) == len(other) && (len(l) == 0 || &l[0] == &other[0])
}

// lookup returns l's entry for the key of e, or nil.
func (l leaf) lookup(e *entry) *entry {
	if i, found := l.find(e.hash, e.Kind, e.Key); found {
		return &l[i]
	}
	return nil
}

func (e *entry) sameBytes(other *entry) bool {
	return other != nil && bytes.Equal(e.Object, other.Object)
}
