package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/flagpipe/flagpipe/internal/loglimit"
)

// lookEvery is how often an idle writer reads the marks.
const lookEvery = time.Minute

// A writer is the one goroutine that writes the store.
type writer struct {
	store     *Store
	client    *client
	report    func(context.Context, error)
	log       *slog.Logger
	limit     loglimit.Limiter
	wroteLate atomic.Bool

	data  Data // what the store should hold
	tasks tasks

	// date is the store's, as last read. floor is the latest that it has had: older
	// data is not written even if the store has since been emptied.
	date, floor time.Time

	compareAll bool // the next pass reads the whole store
	firstData  bool // no pass has done so yet
	// If the store's date is no later than outdatedUpTo, that pass replaces all that differs.
	outdatedUpTo time.Time

	rewriteDue    string // why, or empty
	rewriteFailed bool
	justRewritten bool // the last rewrite has not been read back

	// A store may answer its health check and still refuse writes, so failures in a
	// row are spaced out. An item that it refuses is tried again far more slowly.
	storeRetry, itemRetry retry
	reported              error
}

// A retry is a backoff and its timer.
type retry struct {
	backoff.BackOff
	due <-chan time.Time // nil unless it is running
}

func newRetry(first, longest time.Duration, multiplier float64) retry {
	return retry{BackOff: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first), backoff.WithMaxInterval(longest), backoff.WithMultiplier(multiplier),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))}
}

func (r *retry) start() { r.due = time.After(r.NextBackOff()) }

func (r *retry) reset() {
	r.Reset()
	r.due = nil
}

func newWriter(s *Store, cfg Config, closed <-chan struct{}) *writer {
	w := &writer{
		store: s, report: cfg.Report, log: cfg.Log, tasks: tasks{}, compareAll: true, firstData: true,
		storeRetry: newRetry(250*time.Millisecond, 25*time.Second, 2), itemRetry: newRetry(time.Second, time.Hour, 5),
	}
	w.client = &client{db: s.db, closed: closed, returnedLate: func() {
		w.wroteLate.Store(true)
		s.wakeWriter()
	}}
	return w
}

func (w *writer) run(ctx context.Context) {
	look := time.NewTimer(rand.N(lookEvery)) // a fleet that starts together looks at different times
	defer look.Stop()
	for closing := false; !closing; {
		// While the store is down, the SDK's health check says when to try again. That
		// check may hang, so each look tries too.
		tryIfDown := false
		select {
		case <-w.store.wake:
		case <-w.storeRetry.due:
			w.storeRetry.due = nil
		case <-w.itemRetry.due:
			w.itemRetry.due = nil
			w.tasks.retryRefused()
		case <-look.C:
			look.Reset(lookEvery)
			tryIfDown = true
		case <-w.store.closing:
			closing, w.storeRetry.due = true, nil
		}
		data := w.store.offered.Load()
		if data == nil {
			continue
		}
		w.tasks.addChanges(w.data.LastGood, data.LastGood)
		w.data = *data

		down := w.store.Down()
		if w.storeRetry.due != nil || down && !tryIfDown {
			continue
		}
		if w.wroteLate.Swap(false) {
			w.distrustStore()
		}
		err := w.pass()
		w.planRetry(err, down)
		w.tell(ctx, err)
	}
}

// distrustStore follows a call that failed or came back late. Nobody knows what that
// call did, and a store that was away may have restarted from a backup.
func (w *writer) distrustStore() { w.compareAll, w.outdatedUpTo = true, w.floor }

func (w *writer) planRetry(err error, wasDown bool) {
	if err != nil {
		w.distrustStore()
		w.tasks.retryRefused() // the fault may not have been theirs
		w.itemRetry.reset()
		if !wasDown { // an outage is one failure, however long it lasts
			w.storeRetry.start()
		}
		return
	}
	w.storeRetry.reset()
	w.client.timeouts.Store(0)
	if w.tasks.refusal() == nil {
		w.itemRetry.reset()
	} else if w.itemRetry.due == nil {
		w.itemRetry.start()
	}
}

// tell puts the outcome of a pass in the log and in both statuses. A refused item does
// not make the store unavailable to the SDK.
func (w *writer) tell(ctx context.Context, err error) {
	w.store.setFailing(err != nil)
	if err != nil && !unanswered(err) && !errors.Is(err, errNotKept) {
		err = fmt.Errorf("the persistent store failed: %w", err)
	}
	err = cmp.Or(err, w.tasks.refusal())
	if fmt.Sprint(err) == fmt.Sprint(w.reported) {
		return
	}
	w.reported = err
	if err != nil {
		w.limit.Log(w.log, slog.LevelWarn, "persistent store not written", slog.Any("error", err))
	} else {
		w.limit.Log(w.log, slog.LevelInfo, "persistent store takes writes again")
	}
	w.report(ctx, err)
}
