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
	mu    sync.Mutex
	flags map[string]json.RawMessage
}

func (b *bucket) fetch(context.Context) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return json.Marshal(map[string]map[string]json.RawMessage{"flags": b.flags})
}

func (b *bucket) set(key string, object json.RawMessage) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flags[key] = object
	return nil
}

func TestConformance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // optional: with no sockets, it makes the kit's waits free
		require.NoError(t, pipelinetest.TestSource(func() pipelinetest.Fixture {
			b := &bucket{flags: map[string]json.RawMessage{}}
			return pipelinetest.Fixture{
				Source:  blobSource(b.fetch, time.Second),
				Publish: func(flag pipeline.Item) error { return b.set(flag.Key, flag.Object) },
				Delete:  func(key string, _ int) error { return b.set(key, nil) },
			}
		}))
	})
}
