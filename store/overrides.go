package store

import "github.com/flagpipe/flagpipe/pipeline"

var empty = &Snapshot{}

// WithOverrides returns s with the items of overrides laid over it, in place of
// any laid over it before. They win by key, whatever their versions. Its cost
// grows with the number of overrides, and not with the size of s.
func (s *Snapshot) WithOverrides(overrides *Snapshot) *Snapshot {
	base := s.WithoutOverrides()
	if overrides == nil || overrides.size == 0 {
		return base
	}
	next := &Snapshot{limbs: base.limbs, size: base.size, base: base, overrides: overrides}
	var merged leaf
	for winners := range overrides.leaves() {
		at := winners[0].hash.cell()
		merged = append(merged[:0], base.leaf(at)...)
		for _, e := range winners {
			merged = merged.with(e.hash, &pipeline.Change{Item: e.Item}, e.origin)
		}
		next.setLeaf(base, at, merged)
	}
	return next
}

// WithoutOverrides returns the data as its sources delivered it, with its
// selector. That is s itself if no override is in force.
func (s *Snapshot) WithoutOverrides() *Snapshot {
	if s.base == nil {
		return s
	}
	return s.base
}

// Overrides returns the items that are laid over the data. It is never nil.
func (s *Snapshot) Overrides() *Snapshot {
	if s.overrides == nil {
		return empty
	}
	return s.overrides
}
