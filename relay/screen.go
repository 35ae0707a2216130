package relay

import (
	"bytes"
	"cmp"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A screen turns the pipeline's snapshots into the data that SDKs are sent. Each item
// gets the version that is inside its object, since the upstream may have stamped it
// with a payload's. An item that SDKs cannot parse would cost them the whole transfer,
// so the upstream's last good version stands in for it, or it is left out.
//
// Only Run touches it.
type screen struct {
	upstream *store.Snapshot // the last that was screened, without overrides
	good     *store.Snapshot // what passed, of that and of those before it
	faults   faults          // what did not pass
	served   *store.Snapshot
}

func newScreen() *screen { return &screen{good: &store.Snapshot{}, served: &store.Snapshot{}} }

// faults says why items cannot be parsed.
type faults map[pipeline.ItemID]error

// pass returns what to serve of snapshot, and the faults of its items. It parses
// only the items that have changed since the last call.
func (s *screen) pass(snapshot *store.Snapshot) (*store.Snapshot, faults) {
	upstream := snapshot.WithoutOverrides()
	changes := upstream.Diff(s.upstream)
	s.upstream, s.faults = upstream, s.faults.after(changes, check(changes))
	s.good = s.good.Apply(s.faults.passed(changes))

	overrides := snapshot.Diff(upstream)
	inForce := s.faults.after(overrides, check(slices.DeleteFunc(slices.Clone(overrides), s.isServed)))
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

// check parses the items on every core, since the relay's start waits for it.
func check(changes []pipeline.Change) faults {
	var (
		mu      sync.Mutex
		found   = faults{}
		workers sync.WaitGroup
	)
	for share := range slices.Chunk(changes, len(changes)/runtime.GOMAXPROCS(0)+1) {
		workers.Go(func() {
			for _, c := range share {
				if c.Deleted {
					continue
				}
				if err := sdkcheck.Fault(c.Item); err != nil {
					mu.Lock()
					found[c.ID()] = err
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	return found
}

// reportFaults names the items of a state in the pipeline's status, and logs those
// that the previous state, if any, did not have.
func (h *Handler) reportFaults(s, previous *state) {
	ids := slices.SortedFunc(maps.Keys(s.faults), compareIDs)
	h.composite.ReportUnparsable(func() []pipeline.ItemID { return slices.Clone(ids) })
	for _, id := range ids {
		if previous == nil || previous.faults[id] == nil {
			h.log(slog.LevelWarn, "item not served: SDKs cannot parse it, and get its last good version if there is one",
				slog.String("kind", string(id.Kind)), slog.String("key", id.Key), slog.String("error", s.faults[id].Error()))
		}
	}
}

func compareIDs(a, b pipeline.ItemID) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
}
