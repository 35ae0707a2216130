package transport_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/store"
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
			requireConforms(t, func() pipelinetest.Fixture {
				server, err := flagtest.NewServer(sdkKey)
				require.NoError(t, err)
				t.Cleanup(server.Close)
				source, err := create(transport.Endpoint{URL: server.URL(), SDKKey: sdkKey})
				require.NoError(t, err)
				var highest int
				return pipelinetest.Fixture{
					Source: source,
					Publish: func(item pipeline.Item) error {
						server.Apply(pipeline.Change{Item: item})
						if item.Version < highest && name == "fdv1-stream" {
							server.Drop() // FDv1 has a restore only as a full transfer
						}
						highest = max(highest, item.Version)
						return nil
					},
					DeleteItem: func(id pipeline.ItemID, version int) error {
						server.Apply(pipeline.Delete(id.Kind, id.Key, version))
						return nil
					},
					SetOutage: func(on bool) error {
						if server.Restore(); on {
							server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
							server.Drop()
						}
						return nil
					},
				}
			})
		})
	}
}

func TestTheFileSourcePassesTheKit(t *testing.T) {
	for name, oneOff := range map[string]bool{"as a synchronizer": false, "as an initializer": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				requireConforms(t, func() pipelinetest.Fixture {
					fixture := fileFixture(t)
					fixture.OneOff = oneOff
					return fixture
				})
			})
		})
	}
}

// In fileFixture's outage, the file is missing.
func fileFixture(t *testing.T) pipelinetest.Fixture {
	path, missing := filepath.Join(t.TempDir(), "flags.json"), false
	sections := map[pipeline.Kind]map[string]json.RawMessage{"flags": {}, "segments": {}}
	save := func() error {
		if missing {
			return os.RemoveAll(path)
		}
		content, err := json.Marshal(sections)
		require.NoError(t, err)
		return os.WriteFile(path, content, 0o600)
	}
	source, err := file.New(file.Config{Paths: []string{path}})
	require.NoError(t, err)
	return pipelinetest.Fixture{
		Source: source,
		Publish: func(item pipeline.Item) error {
			sections[item.Kind+"s"][item.Key] = item.Object
			return save()
		},
		DeleteItem: func(id pipeline.ItemID, _ int) error {
			sections[id.Kind+"s"][id.Key] = nil
			return save()
		},
		SetOutage: func(on bool) error {
			missing = on
			return save()
		},
	}
}

func TestADumpPassesTheKitAsABackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report := pipelinetest.Check(func() pipelinetest.Fixture { return dumpFixture(t) })
		require.NoError(t, report.Err)
		require.Empty(t, report.Untried)
	})
}

// In dumpFixture's outage, the file is cut short.
func dumpFixture(t *testing.T) pipelinetest.Fixture {
	path, data, cut := filepath.Join(t.TempDir(), "dump.json"), &store.Snapshot{}, false
	save := func() error {
		var dump bytes.Buffer
		_, err := file.Write(&dump, data, file.WriteOptions{})
		require.NoError(t, err)
		if cut {
			dump.Truncate(dump.Len() / 2)
		}
		return os.WriteFile(path, dump.Bytes(), 0o600)
	}
	apply := func(change pipeline.Change, confirmedAt time.Time) error {
		record := pipeline.Provenance{Trust: pipeline.Copied, ConfirmedAt: confirmedAt}
		data = data.Apply(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{change}, Provenance: record})
		return save()
	}
	source, err := file.New(file.Config{Paths: []string{path}})
	require.NoError(t, err)
	return pipelinetest.Fixture{
		Source:    source,
		OneOff:    true,
		PublishAt: func(item pipeline.Item, at time.Time) error { return apply(pipeline.Change{Item: item}, at) },
		DeleteItem: func(id pipeline.ItemID, version int) error {
			return apply(pipeline.Delete(id.Kind, id.Key, version), time.Now())
		},
		SetOutage: func(on bool) error {
			cut = on
			return save()
		},
	}
}

// requireConforms is for a source that reads no copy. Every other rule must be tried.
func requireConforms(t *testing.T, newFixture func() pipelinetest.Fixture) {
	t.Helper()
	report := pipelinetest.Check(newFixture)
	require.NoError(t, report.Err)
	delete(report.Untried, "keeps the date of a copy")
	require.Empty(t, report.Untried)
}
