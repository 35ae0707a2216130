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
// Only Run touches it, except that the pipeline calls parse.
type screen struct {
	server, overrides layer
	parsed            sync.Map // from an item's ID to its object, if the pipeline has just had it parsed
}

func newScreen() *screen {
	return &screen{server: layer{good: &store.Snapshot{}, faults: faults{}}, overrides: layer{good: &store.Snapshot{}, faults: faults{}}}
}

// faults says why items cannot be parsed.
type faults map[pipeline.ItemID]error

// pass returns the server's items that may be served, the overrides that may, and the faults
// of the rest. It parses only the items that have changed since the last call.
func (s *screen) pass(snapshot *store.Snapshot) (good, overrides *store.Snapshot, all faults) {
	s.server.follow(snapshot.WithoutOverrides(), s.check)
	s.overrides.follow(snapshot.Overrides(), s.check)
	all = maps.Clone(s.server.faults)
	maps.Copy(all, s.overrides.faults)
	return s.server.good, s.overrides.good, all
}

// A layer is the server's items, or the overrides.
type layer struct {
	last   *store.Snapshot // that was screened
	good   *store.Snapshot // what passed
	faults faults          // what did not
}

func (l *layer) follow(next *store.Snapshot, check func([]pipeline.Change) faults) {
	changes := next.Diff(l.last)
	found := check(changes)
	for i, c := range changes {
		delete(l.faults, c.ID())
		changes[i].Version, changes[i].Deleted = label.Version(c.Item), c.Deleted || found[c.ID()] != nil
	}
	maps.Copy(l.faults, found)
	l.last, l.good = next, l.good.Apply(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: changes})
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
