// Package persist keeps one of the SDK's persistent stores up to date, as one of
// many processes that share it.
//
// A change is an upsert, which the store declines unless the version rises, so a
// slow process undoes nothing. A rewrite ignores versions. It is made only while
// the pipeline is Valid, and only at first, for an emptied store, or for a
// version that did not rise in this process's own history.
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

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk/internal/backlog"
	"github.com/flagpipe/flagpipe/store"
)

// closeTimeout is how long Close waits for the last writes.
const closeTimeout = 5 * time.Second

// A Store is a persistent store, to read, and the goroutine that writes it.
type Store struct {
	subsystems.ReadOnlyStore
	db       subsystems.DataStore
	pipeline *flagpipe.Composite
	log      *slog.Logger
	writable bool

	down     atomic.Bool
	statuses backlog.Backlog[interfaces.DataStoreStatus]
	queue    queue

	probes    singleflight.Group
	probedKey string // a flag that the last probe found

	closing chan struct{} // closed to have the writer finish
	written chan struct{} // closed when it has
	abandon context.CancelFunc
	tasks   sync.WaitGroup
}

// Open builds a store, and starts its writer unless mode is read-only.
func Open(
	sdk subsystems.ClientContext, builder subsystems.ComponentConfigurer[subsystems.DataStore],
	mode subsystems.DataStoreMode, pipeline *flagpipe.Composite, log *slog.Logger,
) (*Store, error) {
	s := &Store{
		pipeline: pipeline, log: log, writable: mode == subsystems.DataStoreModeReadWrite,
		statuses: backlog.New[interfaces.DataStoreStatus](), queue: newQueue(),
		closing: make(chan struct{}), written: make(chan struct{}),
	}
	db, err := builder.Build(statusContext{sdk, s})
	if err != nil {
		return nil, err
	}
	s.db, s.ReadOnlyStore = db, db

	ctx, cancel := context.WithCancel(context.Background())
	s.abandon = cancel
	s.tasks.Go(func() { s.forwardStatuses(ctx, sdk.GetDataStoreUpdateSink()) })
	go func() {
		defer close(s.written)
		if s.writable {
			newWriter(s).run(ctx)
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

// UpdateStatus is called by the store, within a read or a write, so it must not
// wait for the SDK's listeners.
func (s *Store) UpdateStatus(status interfaces.DataStoreStatus) {
	s.down.Store(!status.Available)
	s.statuses.Add(status)
	if status.Available {
		s.queue.request(requests{look: true, replay: true})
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

// DropCache frees the SDK's cache of the store, once evaluations have no more use
// for it. The writer relies on it, since it must see what the store really holds.
func (s *Store) DropCache() {
	if cached, ok := s.db.(interface{ DropCache() }); ok {
		cached.DropCache()
	}
}

// Offer is given each state of the pipeline, in order, by one goroutine. Data that
// is not valid is never written. It does not wait for the store.
func (s *Store) Offer(data *store.Snapshot, valid bool) {
	if s.writable {
		s.queue.offer(data, valid)
	}
}

// Look comes with a full transfer. It has the writer check at once whether the store
// has been emptied, and soon whether it has lost anything.
func (s *Store) Look() {
	// The first data leads to a rewrite, which may be over already.
	if s.pipeline.Status().Counts.ChangeSets > 0 {
		s.queue.request(requests{look: true, survey: true})
	}
}

// Close writes what is left, unless the store is down or too slow, and closes it.
func (s *Store) Close() error {
	close(s.closing)
	select {
	case <-s.written:
	case <-time.After(closeTimeout):
		s.log.Warn("persistent store closed with writes under way", "waited", closeTimeout)
	}
	s.abandon()
	err := s.db.Close()
	s.tasks.Wait()
	return err
}
