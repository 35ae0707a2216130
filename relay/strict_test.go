package relay_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
	"github.com/flagpipe/flagpipe/transport/file"
)

func fileOf(t *testing.T, content string, optional bool) pipeline.Source {
	path := filepath.Join(t.TempDir(), "flags.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	source, err := file.New(file.Config{Paths: []string{path}, Optional: optional})
	require.NoError(t, err)
	return source
}

// The PHP, Rust and Haskell SDKs refuse an item that lacks a field, even an empty one.
func TestEveryRouteServesFilesAndOverridesWithTheFieldsThatStrictSDKsNeed(t *testing.T) {
	const flags = `
flagValues: {plain: true, overridden: 1}
flags:
  ruled:
    on: true
    variations: [a, b]
    fallthrough: {variation: 0}
    rules: [{variation: 1, clauses: [{attribute: key, op: segmentMatch, values: [s]}]}]
segments:
  s: {included: [someone]}
`
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{t: t, replica: startReplica(t, flagpipe.Config{
			Synchronizers: []pipeline.Source{fileOf(t, flags, false)},
			Overrides:     fileOf(t, "flagValues: {overridden: 2, extra: x}", true),
		}, relay.Config{})}
		s.client = testkit.ServeInMemory(t, s)
		pass(5 * time.Second)

		clients := map[string]*modelClient{}
		for _, route := range streamRoutes {
			clients[route] = newModelClient(t)
			clients[route].read(s.tap(route).take())
		}
		clients["/sdk/poll"], clients["/sdk/latest-all"] = newModelClient(t), newModelClient(t)
		for _, e := range pollEvents(t, s.get("/sdk/poll").Body.Bytes()) {
			clients["/sdk/poll"].take(e)
		}
		clients["/sdk/latest-all"].takeAll(s.get("/sdk/latest-all").Body.Bytes())
		var forPHP map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(s.get("/sdk/flags").Body.Bytes(), &forPHP))

		for route, client := range clients {
			assert.Len(t, client.data(), 5, route)
			for id, object := range client.data() {
				testkit.RequireWhole(t, pipeline.Item{Kind: id.Kind, Key: id.Key, Object: []byte(object)})
				assert.Equal(t, object, s.get("/sdk/"+string(id.Kind)+"s/"+id.Key).Body.String())
				if id.Kind == pipeline.KindFlag {
					assert.Equal(t, object, string(forPHP[id.Key]))
				}
			}
		}
	})
}

func TestAValueOverrideIsServedOverAFlagThatCannotBeParsed(t *testing.T) {
	for _, fault := range []string{`"rules":5`, `"salt":5`, `"trackEvents":"yes"`, `"variations":5`, `"clientSideAvailability":5`, `"migration":5`} {
		synctest.Test(t, func(t *testing.T) {
			s := &scripted{t: t, upstream: pipelinetest.NewScript("upstream")}
			s.replica = startReplica(t, flagpipe.Config{
				Synchronizers: []pipeline.Source{s.upstream}, Overrides: fileOf(t, "flagValues: {a: forced}", true),
			}, relay.Config{})
			s.replace(pipeline.Put(pipeline.KindFlag, "a", 1, []byte(`{"key":"a","version":1,"on":true,"variations":["x"],`+fault+`}`)))
			pass(5 * time.Second)
			assert.Contains(t, s.get("/sdk/flags/a").Body.String(), "forced", fault)
			assert.Equal(t, idsOf("a"), s.flags.Unparsable(), "%s is still to be mended", fault)
		})
	}
}
