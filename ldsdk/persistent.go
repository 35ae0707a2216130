package ldsdk

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/persist"
	"github.com/flagpipe/flagpipe/ldsdk/internal/backlog"
)

const (
	// firstReadTimeout is how long evaluations wait for a store that may have newer flags than the pipeline.
	firstReadTimeout = 2 * time.Second
	// closeTimeout is how long Close waits for the last writes, and then for the store to close.
	closeTimeout = 5 * time.Second
)

// A runningStore is a client's persistent store.
type runningStore struct {
	db       subsystems.DataStore
	keeper   atomic.Pointer[persist.Store]
	statuses backlog.Backlog[interfaces.DataStoreStatus]
	sink     subsystems.DataStoreUpdateSink

	// waited is closed once evaluations need no longer wait for the first read.
	waited             chan struct{}
	beginWait, endWait func()

	abandon       context.CancelFunc
	writing, told sync.WaitGroup
}

func (p persistentStore) open(sdk subsystems.ClientContext, flags *flagpipe.Composite, log *slog.Logger) (_ *runningStore, err error) {
	s := &runningStore{
		statuses: backlog.New[interfaces.DataStoreStatus](), sink: sdk.GetDataStoreUpdateSink(), waited: make(chan struct{}), abandon: func() {},
	}
	if s.db, err = p.builder.Build(statusContext{sdk, s}); err != nil {
		return nil, err
	}
	db := newDatabase(s.db)
	keeper := persist.New(flags, persist.Config{
		DB: db, GetText: db.getText, ReadOnly: p.mode != subsystems.DataStoreModeReadWrite, Log: log,
		OnAvailable: func(available bool) { s.statuses.Add(interfaces.DataStoreStatus{Available: available}) },
	})
	s.keeper.Store(keeper)
	s.endWait = sync.OnceFunc(func() { close(s.waited) })
	s.beginWait = sync.OnceFunc(func() {
		keeper.ReadNow()
		time.AfterFunc(firstReadTimeout, s.endWait)
	})
	return s, nil
}

// A statusContext has the SDK's wrapper report to us, since it misses a call that hangs.
type statusContext struct {
	subsystems.ClientContext
	sink subsystems.DataStoreUpdateSink
}

func (c statusContext) GetDataStoreUpdateSink() subsystems.DataStoreUpdateSink { return c.sink }

func (s *runningStore) UpdateStatus(status interfaces.DataStoreStatus) {
	if keeper := s.keeper.Load(); keeper != nil && status.Available {
		keeper.Reconnected()
	}
}

func (s *runningStore) start() {
	ctx, cancel := context.WithCancel(context.Background())
	s.abandon = cancel
	keeper := s.keeper.Load()
	run := keeper.Start(ctx)
	s.writing.Go(func() {
		run()
		close(s.statuses)
	})
	s.told.Go(func() {
		<-keeper.FirstRead()
		s.endWait()
		for status := range s.statuses {
			s.sink.UpdateStatus(status)
		}
	})
}

// await returns once the store has had its chance to be read. s may be nil.
func (s *runningStore) await() {
	if s == nil {
		return
	}
	select {
	case <-s.waited:
	default:
		s.beginWait()
		<-s.waited
	}
}

// close is called once the pipeline has stopped. It writes what is left, unless the store is down or too slow.
func (s *runningStore) close() error {
	giveUp := time.AfterFunc(closeTimeout, s.abandon)
	s.writing.Wait()
	giveUp.Stop()
	s.abandon()

	closed := make(chan error, 1)
	go func() { closed <- s.db.Close() }()
	s.told.Wait()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return errors.New("the persistent store does not close")
	}
}
