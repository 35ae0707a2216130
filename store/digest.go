package store

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"sync/atomic"

	"github.com/flagpipe/flagpipe/internal/label"
)

// Digest returns 32 hexadecimal digits that are equal for equal items (kind, key,
// version and bytes), in any process and whatever order they came in. The
// selector does not count. It tells data apart, and is no proof against forgery.
//
// An item's Version counts only if its object has no "version" of its own, because
// servers may stamp each item with the version of the payload that brought it.
//
// The first call reads every item. A call on a later snapshot reads only what
// has changed since, and the few items stored beside it.
func (s *Snapshot) Digest() string {
	if s.base != nil {
		s.base.sum() // later snapshots are built from the base, and inherit its sums
	}
	var encoded []byte
	for _, word := range s.sum().hashes {
		encoded = binary.BigEndian.AppendUint64(encoded, word)
	}
	digest := sha256.Sum256(encoded)
	return hex.EncodeToString(digest[:16])
}

// VersionSum adds up the items' versions, and 1 for each item. It rises with every change
// but a deletion or a restore, so it can order two copies without their items. It costs
// what [Snapshot.Digest] does, and shares that work.
func (s *Snapshot) VersionSum() int64 { return s.sum().versions }

// A sum is the items' SHA-256 hashes added up, so their order does not matter.
type sum struct {
	hashes   [4]uint64
	versions int64
}

func (s *sum) add(other sum) {
	var carry uint64
	for i := range s.hashes {
		s.hashes[i], carry = bits.Add64(s.hashes[i], other.hashes[i], carry)
	}
	s.versions += other.versions
}

func (s *Snapshot) sum() (total sum) {
	for _, l := range &s.limbs {
		for i := range fanout {
			if b := l.branch(i); b != nil {
				total.add(b.sums.get(&b.leaves).total)
			}
		}
	}
	return total
}

func (l leaf) sum() (total sum) {
	var buffer []byte
	hasher := sha256.New()
	for i := range l {
		e := &l[i]
		buffer = append(binary.AppendUvarint(buffer[:0], uint64(len(e.Kind))), e.Kind...)
		buffer = append(binary.AppendUvarint(buffer, uint64(len(e.Key))), e.Key...)
		version := int64(label.Version(e.Item))
		buffer = binary.AppendVarint(buffer, version)
		hasher.Reset()
		hasher.Write(buffer)
		hasher.Write(e.Object)
		buffer = hasher.Sum(buffer[:0])

		item := sum{versions: 1}
		if version < label.FirstRaised {
			item.versions += version
		}
		for word := range item.hashes {
			item.hashes[word] = binary.BigEndian.Uint64(buffer[8*word:])
		}
		total.add(item)
	}
	return total
}

type branchSums struct {
	leaves [fanout]sum
	total  sum
}

// A sumCache computes a branch's sums when they are first wanted, reusing those
// of the nearest ancestor that had them.
type sumCache struct {
	own       atomic.Pointer[branchSums]
	inherited *branchSums
	changed   uint64 // a bit for each leaf that differs from inherited
}

func (c *sumCache) inherit(parent *sumCache) {
	c.inherited = parent.own.Load()
	if c.inherited == nil {
		c.inherited, c.changed = parent.inherited, parent.changed
	}
}

func (c *sumCache) invalidate(leaf int) { c.changed |= 1 << leaf }

func (c *sumCache) get(leaves *[fanout]leaf) *branchSums {
	if sums := c.own.Load(); sums != nil {
		return sums
	}
	sums := new(branchSums)
	for i, l := range leaves {
		if c.inherited != nil && c.changed&(1<<i) == 0 {
			sums.leaves[i] = c.inherited.leaves[i]
		} else {
			sums.leaves[i] = l.sum()
		}
		sums.total.add(sums.leaves[i])
	}
	c.own.Store(sums)
	return sums
}
