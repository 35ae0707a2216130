package main

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func Example() {
	main()
	// Output: blob delivered the flag new-checkout
}

// A bucket stands in for an object store.
type bucket struct {
	mu       sync.Mutex
	down     bool
	sections map[pipeline.Kind]map[string]json.RawMessage
}

func newBucket() *bucket {
	return &bucket{sections: map[pipeline.Kind]map[string]json.RawMessage{"flags": {}, "segments": {}}}
}

func (b *bucket) fetch(context.Context) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.down {
		return nil, errors.New("the bucket cannot be reached")
	}
	return json.Marshal(b.sections)
}

func (b *bucket) setDown(down bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.down = down
	return nil
}

func (b *bucket) set(id pipeline.ItemID, object json.RawMessage) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sections[id.Kind+"s"][id.Key] = object
	return nil
}

func TestConformance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // optional: with no sockets, it makes the kit's waits free
		err := pipelinetest.TestSource(func() pipelinetest.Fixture {
			b := newBucket() // a new, empty one each time
			return pipelinetest.Fixture{
				Source:     blobSource(b.fetch, time.Second),
				Publish:    func(item pipeline.Item) error { return b.set(item.ID(), item.Object) },
				DeleteItem: func(id pipeline.ItemID, _ int) error { return b.set(id, nil) },
				SetOutage:  b.setDown, // while it is on, fetch fails
			}
		})
		require.NoError(t, err) // names each broken rule
	})
}
