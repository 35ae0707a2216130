package main

import (
	"context"
	"encoding/json"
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
	// Output: blob delivered new-checkout: {"on": true, "version": 7}
}

// A bucket stands in for an object store.
type bucket struct {
	mu       sync.Mutex
	sections map[pipeline.Kind]map[string]json.RawMessage
}

func newBucket() *bucket {
	return &bucket{sections: map[pipeline.Kind]map[string]json.RawMessage{"flags": {}, "segments": {}}}
}

func (b *bucket) fetch(context.Context) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return json.Marshal(b.sections)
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
			b := newBucket() // a new, empty one for each rule
			return pipelinetest.Fixture{
				Source:     blobSource(b.fetch, time.Second),
				Publish:    func(item pipeline.Item) error { return b.set(item.ID(), item.Object) },
				DeleteItem: func(id pipeline.ItemID, _ int) error { return b.set(id, nil) },
				OtherKinds: []pipeline.Kind{pipeline.KindSegment},
			}
		})
		require.NoError(t, err) // names each broken rule
	})
}
