package relay

import (
	"bytes"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/parallel"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A screen turns the pipeline's snapshots into the data that SDKs are sent. Each item
// gets the version that is inside its object, since the upstream may have stamped it
// with a payload's. An item that SDKs cannot parse would cost them the whole transfer,
// so it is left out. The pipeline has already kept the last good version, if there was one.
//
// Only Run touches it, but for parse.
type screen struct {
	upstream *store.Snapshot // the last that was screened, without overrides
	good     *store.Snapshot // what passed, of that
	faults   faults          // what did not pass
	served   *store.Snapshot
	parsed   sync.Map // from an item's ID to its object, if the pipeline has just had it parsed
}

func newScreen() *screen { return &screen{good: &store.Snapshot{}, served: &store.Snapshot{}} }

// faults says why items cannot be parsed.
type faults map[pipeline.ItemID]error

// pass returns what to serve of snapshot, and the faults of its items. It parses
// only the items that have changed since the last call.
func (s *screen) pass(snapshot *store.Snapshot) (*store.Snapshot, faults) {
	upstream := snapshot.WithoutOverrides()
	changes := upstream.Diff(s.upstream)
	s.upstream, s.faults = upstream, s.faults.after(changes, s.check(changes))
	for i, c := range changes {
		changes[i].Deleted = c.Deleted || s.faults[c.ID()] != nil
	}
	s.good = s.good.Apply(faults(nil).passed(changes))

	overrides := snapshot.Diff(upstream)
	inForce := s.faults.after(overrides, s.check(slices.DeleteFunc(slices.Clone(overrides), s.isServed)))
	s.served = s.good.Apply(inForce.passed(overrides))
	return s.served, inForce
}

func (s *screen) isServed(c pipeline.Change) bool {
	served, _ := s.served.Get(c.Kind, c.Key)
	return bytes.Equal(served.Object, c.Object)
}

// after returns a copy of f in which the changed items have the faults found, and no others.
func (f faults) after(changes []pipeline.Change, found faults) faults {
	next := faults{}
	maps.Copy(next, f)
	for _, c := range changes {
		delete(next, c.ID())
	}
	maps.Copy(next, found)
	return next
}

// passed returns the changes that have no fault, each with its object's version. It reuses the list.
func (f faults) passed(changes []pipeline.Change) pipeline.ChangeSet {
	changes = slices.DeleteFunc(changes, func(c pipeline.Change) bool { return f[c.ID()] != nil })
	for i := range changes {
		changes[i].Version = label.Version(changes[i].Item)
	}
	return pipeline.ChangeSet{Intent: pipeline.Partial, Changes: changes}
}

// parse is the pipeline's parser.
func (s *screen) parse(item pipeline.Item) error {
	err := sdkcheck.Fault(item)
	if err == nil {
		s.parsed.Store(item.ID(), []byte(item.Object))
	}
	return err
}

// check parses the items that the pipeline has not, on every core, since the relay's start waits for it.
func (s *screen) check(changes []pipeline.Change) faults {
	errs := make([]error, len(changes))
	parallel.Each(len(changes), func(i int) {
		c := changes[i]
		if object, known := s.parsed.LoadAndDelete(c.ID()); !c.Deleted && (!known || !bytes.Equal(object.([]byte), c.Object)) {
			errs[i] = sdkcheck.Fault(c.Item)
		}
	})
	found := faults{}
	for i, err := range errs {
		if err != nil {
			found[changes[i].ID()] = err
		}
	}
	return found
}

// reportFaults names the items of a state in the pipeline's status, and logs those
// that the previous state, if any, did not have.
func (h *Handler) reportFaults(s, previous *state) {
	ids := slices.SortedFunc(maps.Keys(s.faults), pipeline.ItemID.Compare)
	h.composite.ReportUnparsable(func() []pipeline.ItemID { return ids })
	for _, id := range ids {
		if previous == nil || previous.faults[id] == nil {
			h.log(slog.LevelWarn, "item not served: SDKs cannot parse it",
				slog.String("kind", string(id.Kind)), slog.String("key", id.Key), slog.String("error", s.faults[id].Error()))
		}
	}
}
