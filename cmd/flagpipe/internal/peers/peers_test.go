package peers_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/peers"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
)

const key = "sdk-peer-key"

var quiet = slog.New(slog.DiscardHandler)

func sending(name, object string, age time.Duration) pipeline.Source {
	set := pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{pipeline.Put(pipeline.KindFlag, "a", 1, []byte(object))}}
	return pipelinetest.NewScript(name, pipelinetest.Send(pipeline.Result{Data: &set, ConfirmedAt: time.Now().Add(-age)}))
}

// A network has in-memory replicas by address. Any other address never answers.
type network struct {
	t         *testing.T
	clients   map[string]*http.Client
	downloads atomic.Int64
}

func (n *network) start(address string, cfg flagpipe.Config) *flagpipe.Composite {
	cfg.Logger = quiet
	flags, err := flagpipe.New(cfg)
	require.NoError(n.t, err)
	handler, err := relay.New(flags, relay.Config{SDKKeys: []string{key}, Logger: quiet})
	require.NoError(n.t, err)
	n.clients[address+":8030"] = testkit.ServeInMemory(n.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			n.downloads.Add(1)
		}
		handler.ServeHTTP(w, r)
	}))
	go func() { _ = flags.Run(n.t.Context()) }()
	synctest.Wait()
	return flags
}

func (n *network) peers(sdkKey string, addresses ...string) pipeline.Source {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if client := n.clients[address]; client != nil {
			return client.Transport.(*http.Transport).DialContext(ctx, network, address)
		}
		<-n.t.Context().Done()
		return nil, net.ErrClosed
	}
	source, err := peers.New([]string{"http://replicas.test:8030"},
		func() string { return sdkKey }, &http.Client{Transport: &http.Transport{DialContext: dial}})
	require.NoError(n.t, err)
	return peers.Resolving(source, addresses...)
}

func TestAReplicaThatStartsInAnOutageTakesTheNewestPeersData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{t: t, clients: map[string]*http.Client{}}
		began := time.Now()
		n.start("127.0.0.2", flagpipe.Config{Synchronizers: []pipeline.Source{sending("upstream", `{"old":true}`, time.Hour)}})
		n.start("127.0.0.3", flagpipe.Config{
			Synchronizers: []pipeline.Source{sending("upstream", `{"new":true}`, time.Minute)},
			Overrides:     sending("overrides", `{"overridden":true}`, 0),
		})
		var down []pipelinetest.Step
		for range 99 {
			down = append(down, pipelinetest.Return(assert.AnError))
		}
		flags := n.start("127.0.0.4", flagpipe.Config{
			Synchronizers: []pipeline.Source{pipelinetest.NewScript("upstream", down...)},
			Backups:       []pipeline.Source{n.peers(key, "127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5")}, BackupsFirst: true,
		})

		require.NoError(t, flags.WaitReady(t.Context()))
		assert.Equal(t, 4*time.Second, time.Since(began), "half for the address that does not answer, and half for the upstream")
		time.Sleep(10 * time.Minute)
		data, status := flags.Current()
		item, _ := data.Get(pipeline.KindFlag, "a")
		assert.JSONEq(t, `{"new":true}`, string(item.Object))
		assert.Equal(t, flagpipe.Interrupted, status.State)
		assert.True(t, began.Add(-time.Minute).Equal(status.ConfirmedAt), "copying makes nothing newer")
		assert.EqualValues(t, 1, n.downloads.Load(), "later rounds find nothing newer")
	})
}

func TestFaultsNameTheirCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{t: t, clients: map[string]*http.Client{}}
		n.start("127.0.0.2", flagpipe.Config{Synchronizers: []pipeline.Source{pipelinetest.NewScript("upstream")}})
		require.ErrorContains(t, testkit.Start(t, n.peers("sdk-other-key", "127.0.0.2"), "").End(), "replicas.test:8030: HTTP 401")
		require.ErrorContains(t, testkit.Start(t, n.peers(key, "127.0.0.2"), "").End(), "no peer has data")
	})
	_, err := peers.New([]string{"http://127.0.0.1", "replicas:8030"}, func() string { return key }, nil)
	require.ErrorContains(t, err, "peer 2: the base URL is not valid")
}
