package ldsdk_test

import (
	"fmt"
	"log"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	"github.com/launchdarkly/go-sdk-common/v3/ldlog"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const sdkKey = "sdk-secret-key"

var user = ldcontext.New("user")

// A client is a real LDClient that sends no events or diagnostics.
type client struct {
	*ld.LDClient
	t    *testing.T
	err  error // from MakeCustomClient
	logs *testkit.Logs

	system *ldsdk.System // nil unless start made the client
}

func makeClient(t *testing.T, config ld.Config, wait time.Duration) client {
	c := client{t: t, logs: &testkit.Logs{}}
	var loggers ldlog.Loggers
	loggers.SetBaseLogger(log.New(c.logs, "", 0))
	loggers.SetMinLevel(ldlog.Debug)
	config.Logging = ldcomponents.Logging().Loggers(loggers).LogDataSourceOutageAsErrorAfter(0) // its timer outlives Close
	config.Events, config.DiagnosticOptOut = ldcomponents.NoEvents(), true
	if c.LDClient, c.err = ld.MakeCustomClient(sdkKey, config, wait); c.LDClient != nil {
		t.Cleanup(func() { _ = c.Close() })
	}
	return c
}

// start makes a client with the SDK's usual wait.
func start(t *testing.T, system *ldsdk.System) client {
	c := makeClient(t, system.Configure(ld.Config{}), 5*time.Second)
	c.system = system
	return c
}

// ready makes a client, which must start in time.
func ready(t *testing.T, system *ldsdk.System) client {
	c := start(t, system)
	require.NoError(t, c.err)
	return c
}

func (c client) value(key string) int {
	value, _ := c.IntVariation(key, user, -1)
	return value
}

func (c client) values(keys ...string) (values []int) {
	for _, key := range keys {
		values = append(values, c.value(key))
	}
	return values
}

// settled waits for the SDK to catch up, under synctest.
func (c client) settled() client {
	synctest.Wait()
	return c
}

func (c client) status() interfaces.DataSourceStatus {
	return c.GetDataSourceStatusProvider().GetStatus()
}

// received takes what a listener has been told, under synctest.
func received[T any](listener <-chan T, describe func(T) string) (got []string) {
	for synctest.Wait(); len(listener) > 0; synctest.Wait() {
		got = append(got, describe(<-listener))
	}
	return got
}

func flagKey(e interfaces.FlagChangeEvent) string { return e.Key }

func stateName(s interfaces.DataSourceStatus) string { return string(s.State) }

func flag(key string, version, value int) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, version,
		fmt.Appendf(nil, `{"key":%q,"version":%d,"on":false,"variations":[%d],"offVariation":0}`, key, version, value))
}

func deleted(key string) pipeline.Change { return pipeline.Delete(pipeline.KindFlag, key, 0) }

// numbered returns flags "0", "1" and so on.
func numbered(n int, each func(key string) pipeline.Change) (changes []pipeline.Change) {
	for i := range n {
		changes = append(changes, each(strconv.Itoa(i)))
	}
	return changes
}

func atVersion(version int) func(string) pipeline.Change {
	return func(key string) pipeline.Change { return flag(key, version, version) }
}

func unparsable(key string) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, 99, []byte(`{"on":"maybe"}`))
}

func sending(intent pipeline.Intent, changes ...pipeline.Change) pipelinetest.Step {
	return pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: intent, Changes: changes, Selector: pipeline.Selector{State: "s"}}})
}

// serving returns a source that starts with these items.
func serving(items ...pipeline.Change) *pipelinetest.Script {
	return pipelinetest.NewScript("source", sending(pipeline.Full, items...))
}

// cacheOf returns the path of a cache that holds these items.
func cacheOf(t *testing.T, items ...pipeline.Change) string {
	path := filepath.Join(t.TempDir(), "flags.cache")
	require.NoError(t, ready(t, scripted(serving(items...), path)).Close())
	return path
}

func scripted(source pipeline.Source, cachePath string) *ldsdk.System {
	return ldsdk.Custom(flagpipe.Options{}, func(flagpipe.Options) (flagpipe.Config, error) {
		return flagpipe.Config{Synchronizers: []pipeline.Source{source}, Cache: flagpipe.Cache{Path: cachePath}}, nil
	})
}

func newServer(t *testing.T) *flagtest.Server {
	server, err := flagtest.NewServer(sdkKey)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	server.SetFlag("a", []byte("1"))
	return server
}

// withServer runs a test in synctest's time, with options that reach a server in memory.
func withServer(t *testing.T, test func(*testing.T, *flagtest.Server, flagpipe.Options)) {
	server := newServer(t)
	synctest.Test(t, func(t *testing.T) {
		test(t, server, flagpipe.Options{StreamURL: testkit.PipeURL, PollURL: testkit.PipeURL, Client: testkit.ServeInMemory(t, server)})
	})
}
