package intake

import (
	"bytes"

	"github.com/flagpipe/flagpipe/internal/parallel"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A Parser says why an item cannot be used, or returns nil.
type Parser = func(pipeline.Item) error

// A Fault is an item that does not parse, and for which the version before it stays.
type Fault struct {
	pipeline.Item
	Err error
}

// Faults are never changed once they are made.
type Faults map[pipeline.ItemID]Fault

// Has reports whether this very version of an item is among them.
func (f Faults) Has(item pipeline.Item) bool { return bytes.Equal(f[item.ID()].Object, item.Object) }

// faultsIn parses only the changes that replace an item, so the first data costs nothing.
func (in *Intake) faultsIn(changes []pipeline.Change, held *store.Snapshot) (faults Faults) {
	parse := in.parser()
	if parse == nil || len(changes) == 0 {
		return nil
	}
	errs := make([]error, len(changes))
	parallel.Each(len(changes), func(i int) {
		c := changes[i]
		switch _, replaces := held.Get(c.Kind, c.Key); {
		case c.Deleted || !replaces:
		case in.Faults.Has(c.Item):
			errs[i] = in.Faults[c.ID()].Err
		default:
			errs[i] = parse(c.Item)
		}
	})
	for i, err := range errs {
		if err != nil {
			if faults == nil {
				faults = Faults{}
			}
			faults[changes[i].ID()] = Fault{changes[i].Item, err}
		}
	}
	return faults
}

// withLastGood returns sent with held's version of each faulty item. It has no selector,
// since no server has that data.
func withLastGood(sent, held *store.Snapshot, faults Faults) *store.Snapshot {
	for _, fault := range faults {
		good, _ := held.Get(fault.Kind, fault.Key)
		origin, _ := held.Origin(fault.Kind, fault.Key)
		sent = sent.ApplyFrom(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{{Item: good}}, Provenance: sent.Provenance()}, origin)
	}
	return sent
}
