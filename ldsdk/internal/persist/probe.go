package persist

import (
	"errors"
	"slices"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

const probeTimeout = time.Second

// ErrEmpty means that the store answers, and has no flags.
var ErrEmpty = errors.New("the persistent store is empty")

var (
	errDown = errors.New("the persistent store is down")
	errSlow = errors.New("the persistent store does not answer")
)

// Probe reads the store as an evaluation would, and says why it has no flags to
// offer, if so. IsInitialized cannot: once true, the SDK's wrapper keeps it so.
func (s *Store) Probe() error {
	select {
	case result := <-s.probes.DoChan("", func() (any, error) { return nil, s.probe() }):
		return result.Err
	case <-time.After(probeTimeout):
		return errSlow
	}
}

// probe costs one or two reads, unless the flag that it last found has gone.
func (s *Store) probe() error {
	flags := model.SDKKind(pipeline.KindFlag)
	if !s.IsInitialized() {
		return ErrEmpty
	}
	for _, key := range slices.Compact([]string{markerKey, s.probedKey}) {
		switch item, err := s.Get(flags, key); {
		case err != nil:
			return errDown
		case item.Item != nil || item.Version > 0:
			return nil
		}
	}
	all, err := s.GetAll(flags)
	if err != nil {
		return errDown
	}
	i := slices.IndexFunc(all, func(item ldstoretypes.KeyedItemDescriptor) bool { return item.Item.Item != nil })
	if i < 0 {
		return ErrEmpty
	}
	s.probedKey = all[i].Key
	return nil
}
