package ldsdk

import (
	"sync"
	"sync/atomic"

	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe/ldsdk/internal/backlog"
)

type result = subsystems.DataSynchronizerResult

// A synchronizer runs the feed of a client in the DataSystem form.
type synchronizer struct {
	// The nil interface supplies Fetch, whose signature varies with the SDK's
	// version. The SDK calls that only on an initializer.
	subsystems.DataSynchronizer

	feed    *feed
	sdk     atomic.Pointer[subsystems.DataSelector] // the SDK's copy of the data, once it syncs
	sending sync.WaitGroup

	// Only the sending goroutine touches these.
	mirror mirror
	told   toldStatus
}

func newSynchronizer(f *feed) *synchronizer {
	s := &synchronizer{feed: f, mirror: mirror{catalog: f.catalog}}
	f.sdkHasData = func() bool {
		sdk := s.sdk.Load()
		return sdk != nil && (*sdk).Selector().IsDefined()
	}
	return s
}

func (s *synchronizer) Name() string { return "flagpipe" }

// Sync never closes its channel: the SDK would rebuild the synchronizer in a tight loop.
func (s *synchronizer) Sync(sdk subsystems.DataSelector) <-chan result {
	s.sdk.Store(&sdk)
	results, states := make(chan result), backlog.New[state]()
	ctx := s.feed.start(states)
	s.sending.Go(func() {
		for now := range states {
			if ctx.Err() != nil {
				return
			}
			for _, r := range s.resultsFor(now) {
				select {
				case results <- r:
				case <-ctx.Done():
				}
			}
		}
	})
	return results
}

func (s *synchronizer) resultsFor(now state) (results []result) {
	// The SDK applies data only on a VALID result, and the first one ends its start
	// wait. So data is held back until it is to be served, and the true state follows it.
	if now.serving {
		if set := s.mirror.catchUp(now.data); set != nil {
			s.told.setValid()
			results = append(results, result{State: s.told.state, ChangeSet: set})
		}
	}
	if sdkState(now) == interfaces.DataSourceStateInitializing {
		return results // the SDK would ignore it
	}
	environmentID := s.told.newEnvironment(now.status)
	if s.told.update(now) || environmentID.IsDefined() && len(results) == 0 {
		results = append(results, result{State: s.told.state, Error: s.told.problem})
	}
	if environmentID.IsDefined() {
		results[0].EnvironmentID = environmentID
	}
	return results
}

// Close leaves a persistent store open: the SDK closes that when the client closes.
func (s *synchronizer) Close() error {
	s.feed.stop()
	s.sending.Wait()
	return nil
}
