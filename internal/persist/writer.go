package persist

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// A writer brings the store up to the pipeline's data.
type writer struct {
	*Store
	turn turn

	data, overrides *store.Snapshot     // data is what the store should hold
	own             pipeline.Provenance // its record, as the store would have it
	anonymous       bool                // the store is not to be given its owner
	tasks           tasks

	// Of the store, as last read.
	date  time.Time
	owner pipeline.Provenance
	// sharedLowering is the store's last lowering that this process's data is known to include.
	sharedLowering time.Time

	compareAll bool                // the next pass reads the whole store
	comparedAt time.Time           // the data's date when a pass last did
	passed     pipeline.Provenance // own, when any pass last ended
	// missedWrites means that the whole store must be read before the next write.
	missedWrites bool
	// lostWrites means that the store has had a fault. What the next whole read finds is then
	// put down to that fault, and not to another SDK's write.
	lostWrites bool
	// agreed is the store's date and turn when a whole comparison last found nothing newer
	// in it. This process's own writes keep it up to date.
	agreed markState

	leftMixed     bool   // by this process's last write
	rewriteDue    string // why, or empty
	rewriteFailed bool
	itemRetry     retry // for items that the store refuses
}

func newWriter(s *Store) *writer {
	return &writer{Store: s, tasks: tasks{}, compareAll: true, itemRetry: newRetry(time.Second, time.Hour, 5)}
}

func (w *writer) run(ctx context.Context) {
	look := time.NewTimer(rand.N(w.cfg.LookEvery)) // a fleet that starts together looks at different times
	defer look.Stop()
	w.anonymous = false
	var turnDue <-chan time.Time
	for due, closing := true, false; ctx.Err() == nil; {
		due = w.takeData() || due
		if due && w.retry.due == nil {
			due, turnDue = false, nil
			if err := w.pass(ctx, false); errors.Is(err, errNotOurTurn) {
				turnDue = time.After(turnPoll)
			} else {
				w.conclude(ctx, err)
			}
		}
		if closing && turnDue == nil {
			return
		}
		updates := w.updates
		if closing {
			updates = nil
		}
		select {
		case _, more := <-updates:
			closing = !more
			if closing && w.retry.due != nil {
				due, w.retry.due = true, nil
			}
		case <-turnDue:
			due = true
		case <-w.retry.due:
			due, w.retry.due = true, nil
		case <-w.back:
			if !w.answering {
				due, w.retry.due = true, nil
			}
		case <-w.client.returnedLate:
			due = true
			w.distrustStore()
		case <-w.itemRetry.due:
			due, w.itemRetry.due = true, nil
			w.tasks.retryRefused()
		case <-look.C:
			due = true
			look.Reset(w.cfg.LookEvery)
		case <-ctx.Done():
		}
	}
}

// refill writes an empty store from data that no source has vouched for, such as the
// cache's. Its environment may prove wrong, so the store gets none but the one that it had.
func (w *writer) refill(ctx context.Context, formerOwner pipeline.Provenance) error {
	w.takeData()
	w.anonymous = ownerID(formerOwner) != ownerID(w.own)
	if err := w.pass(ctx, false); !errors.Is(err, errNotOurTurn) {
		return err
	}
	return nil
}

// takeData makes tasks of the pipeline's changes, and reports whether there is any news.
func (w *writer) takeData() bool {
	all := w.flags.Snapshot()
	data := all.WithoutOverrides()
	if data.Provenance().Trust < pipeline.Copied || data == w.data && all.Overrides() == w.overrides {
		return false
	}
	if w.data != nil {
		for _, change := range data.Diff(w.data) {
			if !sdkcheck.Known(change.Kind) {
				continue
			}
			t, version := w.tasks.of(change.ID()), absent
			if old, found := w.data.Get(change.Kind, change.Key); found {
				version = label.Version(old)
			}
			t.outdate(version)
			t.resting = false
		}
	}
	w.data, w.overrides, w.own = data, all.Overrides(), data.Provenance().AsCopy()
	w.own.ConfirmedAt, w.own.LoweredAt = roundUp(w.own.ConfirmedAt), roundUp(w.own.LoweredAt)
	return true
}

// distrustStore follows a call that failed or came back late. Nobody knows what that
// call did, and a store that was away may have restarted from a backup.
func (w *writer) distrustStore() { w.compareAll, w.lostWrites = true, true }

func (w *writer) conclude(ctx context.Context, err error) {
	refusal := w.tasks.refusal()
	if err != nil {
		w.distrustStore()
		w.tasks.retryRefused() // the fault may not have been theirs
	}
	if err != nil || refusal == nil {
		w.itemRetry.reset()
	} else if w.itemRetry.due == nil {
		w.itemRetry.start()
	}
	w.tell(ctx, err, refusal)
}
