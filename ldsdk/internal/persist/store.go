// Package persist keeps one of the SDK's persistent stores up to date, as one of
// many processes that share it.
//
// The store carries a date: when the server confirmed the data that was last written.
// A process writes only if its own data was confirmed no earlier, and otherwise waits
// until it is. So a process that lags undoes nothing. If the date goes back or
// vanishes, the store has lost writes, and is repaired.
package persist

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"golang.org/x/sync/singleflight"

	"github.com/flagpipe/flagpipe/ldsdk/internal/backlog"
	"github.com/flagpipe/flagpipe/store"
)

// closeTimeout is how long Close waits for the last writes, and then for the store to close.
const closeTimeout = 5 * time.Second

// Config says which store to open, and whom to tell of its faults.
type Config struct {
	Builder subsystems.ComponentConfigurer[subsystems.DataStore]
	Mode    subsystems.DataStoreMode
	// Report is told why the store cannot be written, and nil when it can be again.
	Report func(context.Context, error)
	Log    *slog.Logger
}

// Data is one state of the pipeline, without its overrides.
type Data struct {
	// Delivered is as the source sent it. LastGood has, for each item that does not
	// parse, the last version that did.
	Delivered, LastGood *store.Snapshot
	ConfirmedAt         time.Time
	ServerDigest        string
	Valid               bool
}

// A Store is a persistent store, to read, and the goroutine that writes it.
type Store struct {
	subsystems.ReadOnlyStore
	db       subsystems.DataStore
	reader   *client // for this package's own reads, other than the writer's
	openedAt time.Time

	offered atomic.Pointer[Data] // the last that was Valid, or nil
	wake    chan struct{}

	statusMu sync.Mutex  // keeps the statuses in order
	down     atomic.Bool // as the SDK's wrapper says
	failing  bool        // as the writer says
	statuses backlog.Backlog[interfaces.DataStoreStatus]

	probes    singleflight.Group
	probedKey string // a flag that the last probe found

	closing chan struct{} // closed to have the writer finish
	written chan struct{} // closed when it has
	abandon context.CancelFunc
	tasks   sync.WaitGroup
}

// Open builds a store, and starts its writer unless the mode is read-only.
func Open(sdk subsystems.ClientContext, cfg Config) (*Store, error) {
	s := &Store{
		openedAt: time.Now(), wake: make(chan struct{}, 1), statuses: backlog.New[interfaces.DataStoreStatus](),
		closing: make(chan struct{}), written: make(chan struct{}),
	}
	db, err := cfg.Builder.Build(statusContext{sdk, s})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.db, s.ReadOnlyStore, s.abandon = db, db, cancel
	s.reader = &client{db: db, closed: ctx.Done(), returnedLate: func() {}}

	s.tasks.Go(func() { s.forwardStatuses(ctx, sdk.GetDataStoreUpdateSink()) })
	go func() {
		defer close(s.written)
		if cfg.Mode == subsystems.DataStoreModeReadWrite {
			newWriter(s, cfg, ctx.Done()).run(ctx)
		}
	}()
	return s, nil
}

// A statusContext has the store report its status to us, and not to the SDK.
type statusContext struct {
	subsystems.ClientContext
	sink subsystems.DataStoreUpdateSink
}

func (c statusContext) GetDataStoreUpdateSink() subsystems.DataStoreUpdateSink { return c.sink }

// UpdateStatus is called by the SDK's wrapper, within a read or a write, so it must
// not wait for the SDK's listeners.
func (s *Store) UpdateStatus(status interfaces.DataStoreStatus) {
	s.statusMu.Lock()
	defer s.statusMu.Unlock()
	wasAvailable := !s.down.Swap(!status.Available)
	if !s.failing && status.Available != wasAvailable {
		s.statuses.Add(status)
	}
	if status.Available {
		s.wakeWriter()
	}
}

// setFailing tells the SDK what the writer has found. The wrapper does not notice a
// call that hangs, and its own health check may hang too.
func (s *Store) setFailing(failing bool) {
	s.statusMu.Lock()
	defer s.statusMu.Unlock()
	wasDown := !failing && s.down.Swap(false)
	if failing != s.failing || wasDown {
		s.failing = failing
		s.statuses.Add(interfaces.DataStoreStatus{Available: !failing})
	}
}

func (s *Store) forwardStatuses(ctx context.Context, sdk subsystems.DataStoreUpdateSink) {
	for {
		select {
		case status := <-s.statuses:
			sdk.UpdateStatus(status)
		case <-ctx.Done():
			return
		}
	}
}

// Down reports whether the store has failed, and is not yet back.
func (s *Store) Down() bool { return s.down.Load() }

// IsStatusMonitoringEnabled reports whether the store tells when it is down.
func (s *Store) IsStatusMonitoringEnabled() bool { return s.db.IsStatusMonitoringEnabled() }

// Offer is given the pipeline's states by one goroutine, once evaluations no longer
// read the store. The server's data is written only if it was Valid. Offer does not wait for that.
func (s *Store) Offer(data Data) {
	// The writer must see what the store really holds. Without its cache, the SDK's
	// wrapper also stops making a read wait for an earlier one, which may have hung.
	if cached, ok := s.db.(interface{ DropCache() }); ok {
		cached.DropCache()
	}
	if !data.Valid {
		last := s.offered.Load()
		if last == nil {
			return
		}
		// A relay that is cut off may still lift an override that has been written.
		if data.ServerDigest == "" || data.ServerDigest != last.ServerDigest {
			data = *last
		}
		data.ConfirmedAt, data.Valid = last.ConfirmedAt, false
	}
	s.offered.Store(&data)
	s.wakeWriter()
}

func (s *Store) wakeWriter() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Close writes what is left, unless the store is down or too slow, and closes it.
func (s *Store) Close() error {
	close(s.closing)
	giveUp := time.AfterFunc(closeTimeout, s.abandon)
	<-s.written
	giveUp.Stop()
	s.abandon()

	closed := make(chan error, 1)
	go func() { closed <- s.db.Close() }()
	s.tasks.Wait()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return errNoAnswer
	}
}
