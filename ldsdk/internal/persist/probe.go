package persist

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const probeTimeout = time.Second

// ErrEmpty means that the store answers, and has no flags.
var ErrEmpty = errors.New("the persistent store is empty")

var errDown = errors.New("the persistent store is down")

// Probe reads the store as an evaluation would, and says why it has no flags to
// offer, if so. IsInitialized cannot: once true, the SDK's wrapper keeps it so.
func (s *Store) Probe() error {
	select {
	case result := <-s.probes.DoChan("", func() (any, error) { return nil, s.probe() }):
		s.reader.timeouts.Store(0) // the next probe should not wait any longer for a call that hangs
		return result.Err
	case <-time.After(probeTimeout):
		return errNoAnswer
	}
}

// probe costs one or two reads, unless the flag that it last found has gone.
func (s *Store) probe() error {
	if initialized, err := s.reader.isInitialized(); !initialized {
		return cmp.Or(err, ErrEmpty)
	}
	for _, key := range slices.Compact([]string{filledID.Key, s.probedKey}) {
		switch item, err := s.reader.get(pipeline.ItemID{Kind: pipeline.KindFlag, Key: key}); {
		case err != nil:
			return errDown
		case item.Item != nil || item.Version > 0:
			return nil
		}
	}
	all, err := s.reader.getAll()
	if err != nil {
		return errDown
	}
	for id, item := range all {
		if id.Kind == pipeline.KindFlag && item.Item != nil {
			s.probedKey = id.Key
			return nil
		}
	}
	return ErrEmpty
}
