package transport_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/transport"
	"github.com/flagpipe/flagpipe/transport/file"
	poll "github.com/flagpipe/flagpipe/transport/http"
	"github.com/flagpipe/flagpipe/transport/sse"
)

func TestTheHTTPSourcesPassTheKit(t *testing.T) {
	const interval = 10 * time.Millisecond
	for name, create := range map[string]func(transport.Endpoint) (pipeline.Source, error){
		"stream":      func(e transport.Endpoint) (pipeline.Source, error) { return sse.New(sse.Config{Endpoint: e}) },
		"fdv1-stream": func(e transport.Endpoint) (pipeline.Source, error) { return sse.NewFDv1(sse.Config{Endpoint: e}) },
		"poll": func(e transport.Endpoint) (pipeline.Source, error) {
			return poll.New(poll.Config{Endpoint: e, Interval: interval})
		},
		"fdv1-poll": func(e transport.Endpoint) (pipeline.Source, error) {
			return poll.NewFDv1(poll.Config{Endpoint: e, Interval: interval})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.NoError(t, pipelinetest.TestSource(func() pipelinetest.Fixture {
				server, err := flagtest.NewServer(sdkKey)
				require.NoError(t, err)
				t.Cleanup(server.Close)
				source, err := create(transport.Endpoint{URL: server.URL(), SDKKey: sdkKey})
				require.NoError(t, err)
				return pipelinetest.Fixture{
					Source: source,
					Publish: func(item pipeline.Item) error {
						server.Apply(pipeline.Change{Item: item})
						return nil
					},
					OtherKinds: []pipeline.Kind{pipeline.KindSegment},
					DeleteItem: func(id pipeline.ItemID, version int) error {
						server.Apply(pipeline.Delete(id.Kind, id.Key, version))
						return nil
					},
				}
			}))
		})
	}
}

func TestTheFileSourcePassesTheKit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, pipelinetest.TestSource(func() pipelinetest.Fixture {
			path := filepath.Join(t.TempDir(), "flags.json")
			sections := map[pipeline.Kind]map[string]json.RawMessage{"flags": {}, "segments": {}}
			set := func(id pipeline.ItemID, object json.RawMessage) error {
				sections[id.Kind+"s"][id.Key] = object
				content, err := json.Marshal(sections)
				require.NoError(t, err)
				return os.WriteFile(path, content, 0o600)
			}
			source, err := file.New(file.Config{Paths: []string{path}})
			require.NoError(t, err)
			return pipelinetest.Fixture{
				Source:     source,
				Publish:    func(item pipeline.Item) error { return set(item.ID(), item.Object) },
				OtherKinds: []pipeline.Kind{pipeline.KindSegment},
				DeleteItem: func(id pipeline.ItemID, _ int) error { return set(id, nil) },
			}
		}))
	})
}
