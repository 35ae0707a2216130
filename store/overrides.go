package store

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

var empty = &Snapshot{}

// WithOverrides returns s with its [Snapshot.RelayOverrides] laid over it, and the items of
// overrides over those, in place of any laid over it before. They win by key, whatever
// their versions. Its cost grows with the number of overrides, and not with the size of s.
//
// An override that [FlagValue] made is merged with the flag that it hides, if there is
// one. The result serves the value to every context, and keeps that flag's variation
// indexes and client-side availability, so its dependants see the value too. It is on,
// unless the flag is off and serves that value when off.
func (s *Snapshot) WithOverrides(overrides *Snapshot) *Snapshot {
	base := s.WithoutOverrides()
	if overrides == nil || overrides.size == 0 {
		overrides = base.RelayOverrides()
	} else {
		overrides = overrides.mergedWith(base)
	}
	if overrides.size == 0 {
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

// WithoutOverrides returns the server's data, with no override of a relay's either.
// That is s itself if no override is in force.
func (s *Snapshot) WithoutOverrides() *Snapshot {
	if s.base == nil {
		return s
	}
	return s.base
}

// Overrides returns the items that are laid over the data, as they are served: a
// [FlagValue] has been merged with its flag. It is never nil.
func (s *Snapshot) Overrides() *Snapshot {
	if s.overrides == nil {
		return empty
	}
	return s.overrides
}

// RelayOverrides returns the overrides that came with the data, from a relay. The
// OverriddenAt in their Provenance dates them. It is never nil.
func (s *Snapshot) RelayOverrides() *Snapshot { return cmp.Or(s.WithoutOverrides().relayed, empty) }

// WithRelayOverrides returns the server's data in s, with relayed as its [Snapshot.RelayOverrides].
// They are in force only after [Snapshot.WithOverrides].
func (s *Snapshot) WithRelayOverrides(relayed *Snapshot) *Snapshot {
	s = s.WithoutOverrides()
	if relayed == s.RelayOverrides() {
		return s
	}
	return &Snapshot{limbs: s.limbs, size: s.size, selector: s.selector, record: s.record, relayed: relayed}
}

// FullWithRelayOverrides is [Snapshot.Full] with the relay's overrides among the items, each
// marked as a relay serves it. The flagpipe that receives it takes them out again.
func (s *Snapshot) FullWithRelayOverrides() pipeline.ChangeSet {
	relayed := s.RelayOverrides()
	s = s.WithoutOverrides()
	marked := pipeline.ChangeSet{Intent: pipeline.Partial, Selector: s.selector, Provenance: s.record}
	marked.Provenance.OverriddenAt = relayed.record.OverriddenAt
	for override := range relayed.All() {
		beneath, _ := s.Get(override.Kind, override.Key)
		marked.Changes = append(marked.Changes, pipeline.Change{Item: label.Marked(override, beneath.Object, label.FirstRaised)})
	}
	return s.Apply(marked).Full()
}

// A merge is a set of overrides whose values have been merged with some data. It never changes.
type merge struct {
	items   *Snapshot // the overrides, and beneath them relayed
	relayed *Snapshot
	values  []mergedValue
}

type mergedValue struct {
	override *entry
	value    jsontext.Value
	live     []byte // the flag that it was merged with, or nil
}

// mergedWith returns the overrides s with their values merged with the flags in data.
// It starts from the last merge, so it parses only the flags that have changed since.
func (s *Snapshot) mergedWith(data *Snapshot) *Snapshot {
	last := s.lastMerge.Load()
	if last == nil || last.relayed != data.RelayOverrides() {
		last = s.mergeWithNothing(data.RelayOverrides())
		s.lastMerge.Store(last)
	}
	var next *merge
	for i, v := range last.values {
		live, relayed := last.relayed.Get(pipeline.KindFlag, v.override.Key)
		if !relayed {
			live, _ = data.Get(pipeline.KindFlag, v.override.Key)
		}
		if bytes.Equal(live.Object, v.live) {
			continue
		}
		if next == nil {
			next = &merge{items: last.items, relayed: last.relayed, values: slices.Clone(last.values)}
		}
		next.values[i].live = live.Object
		item := v.override.Item
		item.Object = mergeValue(item, v.value, live.Object)
		change := pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{{Item: item}}, Selector: s.selector}
		next.items = next.items.apply(change, v.override.origin)
	}
	if next == nil {
		return last.items
	}
	s.lastMerge.Store(next)
	return next.items
}

func (s *Snapshot) mergeWithNothing(relayed *Snapshot) *merge {
	m := &merge{items: s, relayed: relayed}
	for l := range relayed.leaves() {
		for _, e := range l {
			if _, hidden := s.Get(e.Kind, e.Key); !hidden {
				m.items = m.items.apply(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{{Item: e.Item}}}, e.origin)
			}
		}
	}
	for l := range s.leaves() {
		for i := range l {
			if value, ok := label.Value(l[i].Item); ok {
				m.values = append(m.values, mergedValue{override: &l[i], value: value})
			}
		}
	}
	return m
}
