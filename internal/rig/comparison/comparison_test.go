package comparison

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
)

var compare = flag.Bool("compare", false, "run both data systems, for 45s")

const (
	sdkKey  = "sdk-key"
	observe = 40 * time.Second // longer than a poll interval
)

// A trial is one side of the comparison, and its server.
type trial struct {
	*flagtest.Server
	t              *testing.T
	url, cachePath string
	official       bool
	withoutFDv1    bool
	proxyAnswers   atomic.Bool // with a 200 and JSON of its own
}

func newTrial(t *testing.T, official bool) *trial {
	server, err := flagtest.NewServer(sdkKey)
	require.NoError(t, err)
	server.SetFlag("a", []byte(`"old"`))
	tr := &trial{Server: server, t: t, official: official, cachePath: filepath.Join(t.TempDir(), "flags.cache")}
	front := httptest.NewServer(tr)
	t.Cleanup(front.Close)
	t.Cleanup(server.Close)
	tr.url = front.URL
	return tr
}

func (tr *trial) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if tr.proxyAnswers.Load() {
		_, _ = io.WriteString(w, `{"message":"maintenance"}`)
		return
	}
	tr.Server.ServeHTTP(w, r)
}

func (tr *trial) start() (*ld.LDClient, error) {
	config := ld.Config{Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging()}
	options := flagpipe.Options{StreamURL: tr.url, PollURL: tr.url, CachePath: tr.cachePath}
	config.DataSystem = ldcomponents.DataSystem().WithRelayProxyEndpoints(tr.url).Default()
	if tr.withoutFDv1 {
		options.FDv1 = flagpipe.FDv1None
		config.DataSystem = ldcomponents.DataSystem().Custom().Synchronizers(ldcomponents.StreamingDataSourceV2().BaseURI(tr.url))
	}
	if !tr.official {
		config.DataSystem = nil
		config = ldsdk.DataSystem(options).Configure(config)
	}
	client, err := ld.MakeCustomClient(sdkKey, config, 5*time.Second)
	tr.t.Cleanup(func() { _ = client.Close() })
	return client, err
}

func (tr *trial) streaming() *ld.LDClient {
	client, err := tr.start()
	require.NoError(tr.t, err)
	testkit.Await(tr.t, "the stream", func() bool { return tr.Streams() == 1 })
	return client
}

// directed returns a client whose stream has been told to fall back.
func (tr *trial) directed(ttl string) *ld.LDClient {
	client := tr.streaming()
	tr.Override(flagtest.Override{Status: 500, Header: flagtest.DirectiveHeader(ttl), Times: 1}, flagtest.Stream)
	tr.Drop()
	return client
}

func (tr *trial) lastRoute() flagtest.Route {
	requests := tr.Requests()
	return requests[len(requests)-1].Route
}

func (tr *trial) longAfterTheTTL() string {
	client := tr.directed("2")
	time.Sleep(observe)
	return fmt.Sprint(describe(client), ", last asked ", tr.lastRoute())
}

func describe(client *ld.LDClient) string {
	value, _ := client.StringVariation("a", ldcontext.New("user"), "its default")
	return fmt.Sprint(client.GetDataSourceStatusProvider().GetStatus().State, ", ", value)
}

var rows = map[string]struct {
	play               func(*trial) string
	official, flagpipe string
}{
	"a directive": {
		(*trial).longAfterTheTTL, "VALID, old, last asked /sdk/latest-all", "VALID, old, last asked /sdk/stream"},
	"a directive with no FDv1 source": {func(tr *trial) string {
		tr.withoutFDv1 = true
		return tr.longAfterTheTTL()
	}, "OFF, old, last asked /sdk/stream", "VALID, old, last asked /sdk/stream"},
	"a restart during an outage": {func(tr *trial) string {
		require.NoError(tr.t, tr.streaming().Close())
		tr.Override(flagtest.Override{Hang: true})
		client, err := tr.start()
		time.Sleep(time.Second)
		return fmt.Sprint(describe(client), ", ", err)
	}, "INITIALIZING, its default, " + ld.ErrInitializationTimeout.Error(), "INTERRUPTED, old, <nil>"},
	"a 200 that is not flag data on FDv1": {func(tr *trial) string {
		client := tr.directed("3600")
		testkit.Await(tr.t, "FDv1", func() bool { return tr.lastRoute() == flagtest.FDv1Poll })
		tr.proxyAnswers.Store(true)
		time.Sleep(observe)
		return describe(client)
	}, "VALID, its default", "INTERRUPTED, old"},
	"one flag in a change set does not parse": {func(tr *trial) string {
		client := tr.streaming()
		tr.Apply(
			pipeline.Put(pipeline.KindFlag, "a", 2, []byte(`{"key":"a","version":2,"variations":["new"],"offVariation":0}`)),
			pipeline.Put(pipeline.KindFlag, "b", 1, []byte(`{"on":"maybe"}`)))
		time.Sleep(observe)
		return describe(client)
	}, "VALID, old", "VALID, new"},
}

func TestBothSides(t *testing.T) {
	if !*compare {
		t.Skip("needs -compare")
	}
	var all sync.WaitGroup // t.Parallel would run only as many at once as there are cores
	for name, row := range rows {
		for side, want := range map[string]string{"official": row.official, "flagpipe": row.flagpipe} {
			all.Go(func() {
				t.Run(name+"/"+side, func(t *testing.T) { assert.Equal(t, want, row.play(newTrial(t, side == "official"))) })
			})
		}
	}
	all.Wait()
}
