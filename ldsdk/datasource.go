package ldsdk

import (
	"sync"
	"sync/atomic"

	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe"
)

// A dataSource runs the feed of a client. Evaluations read the
// dataStore, so all that the SDK needs from it is the status and what has changed.
// Each goes through a goroutine of its own, which an unread listener may block.
type dataSource struct {
	feed    *feed
	sink    subsystems.DataSourceUpdateSink
	telling sync.WaitGroup
}

// IsInitialized agrees with the store's. An evaluation asks twice, and gives the default
// value if the store alone is initialized the first time and the source the second.
func (s *dataSource) IsInitialized() bool { return s.feed.hasFlags() }

func (s *dataSource) Start(closeWhenReady chan<- struct{}) {
	// MakeCustomClient returns once both goroutines have told of the first data, so
	// that a listener added afterwards does not hear of it.
	endWait := sync.OnceFunc(func() { close(closeWhenReady) })
	var told atomic.Int32
	toldFirstData := func() {
		if told.Add(1) == 2 {
			endWait()
		}
	}

	ctx := s.feed.start()
	s.telling.Go(func() {
		defer endWait()
		s.reportStatuses(s.feed.statuses.states, toldFirstData, endWait)
	})
	s.telling.Go(func() {
		n := notifier{sink: s.sink, catalog: s.feed.catalog}
		n.run(ctx, s.feed.changes.states, toldFirstData)
	})
}

func (s *dataSource) reportStatuses(states <-chan state, toldFirstData, giveUp func()) {
	var told toldStatus
	serving := false
	for now := range states {
		if id := told.newEnvironment(now.status); id.IsDefined() {
			if sink, ok := s.sink.(subsystems.DataSourceUpdateSinkWithEnvironmentID); ok {
				sink.SetEnvironmentID(id)
			}
		}
		first := now.serving() && !serving
		serving = now.serving()
		if told.update(now) {
			s.sink.UpdateStatus(told.state, told.problem)
		}
		if first {
			toldFirstData()
		} else if !serving && now.settled && now.status.State == flagpipe.Off && !s.feed.hasFlags() {
			giveUp()
		}
	}
	s.sink.UpdateStatus(interfaces.DataSourceStateOff, interfaces.DataSourceErrorInfo{})
}

// Close writes the cache and the persistent store first. Only then does it wait for
// any unread listener, as the SDK's own Close goes on to do.
func (s *dataSource) Close() error {
	err := s.feed.close()
	s.telling.Wait()
	return err
}
