package peers_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/peers"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
	"github.com/flagpipe/flagpipe/store"
)

const key = "sdk-peer-key"

var quiet = slog.New(slog.DiscardHandler)

func flagAt(version int) *pipeline.ChangeSet {
	return &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{
		pipeline.Put(pipeline.KindFlag, "a", version, fmt.Appendf(nil, `{"key":"a","version":%d}`, version)),
	}}
}

func versionIn(data *store.Snapshot) int {
	item, _ := data.Get(pipeline.KindFlag, "a")
	return item.Version
}

// copyOf is a result with the flag at a version, which the server confirmed age ago.
func copyOf(version int, age time.Duration) pipeline.Result {
	return pipeline.Result{Data: flagAt(version), ConfirmedAt: time.Now().Add(-age), EnvironmentID: "production"}
}

// upstream sends the results on its first attempt, and is down from then on.
func upstream(results ...pipeline.Result) []pipeline.Source {
	return []pipeline.Source{pipeline.NewSource("upstream", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		for ; len(results) > 0; results = results[1:] {
			_ = pipeline.Send(ctx, out, results[0])
		}
		return assert.AnError
	})}
}

// A network has in-memory replicas by address. Any other address never answers.
type network struct {
	t       *testing.T
	clients sync.Map // of *http.Client
	// front, if set, stands before each replica that starts.
	front     func(http.Handler) http.Handler
	downloads atomic.Int64
}

func onNetwork(t *testing.T, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) { test(t, &network{t: t}) })
}

func (n *network) start(address string, cfg flagpipe.Config, peerAddresses ...string) (flags *flagpipe.Composite) {
	if cfg.Logger = quiet; len(peerAddresses) > 0 {
		cfg.Backups, cfg.BackupsFirst = []pipeline.Source{n.peers(key, func() *store.Snapshot { return flags.Snapshot() }, peerAddresses...)}, true
	}
	flags, err := flagpipe.New(cfg)
	require.NoError(n.t, err)
	var handler http.Handler
	handler, err = relay.New(flags, relay.Config{SDKKeys: []string{key}, Logger: quiet})
	require.NoError(n.t, err)
	if n.front != nil {
		handler = n.front(handler)
	}
	n.clients.Store(address+":8030", testkit.ServeInMemory(n.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			n.downloads.Add(1)
		}
		handler.ServeHTTP(w, r)
	})))
	go func() { _ = flags.Run(n.t.Context()) }()
	synctest.Wait()
	return flags
}

func (n *network) peers(sdkKey string, held func() *store.Snapshot, addresses ...string) pipeline.Source {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if client, found := n.clients.Load(address); found {
			return client.(*http.Client).Transport.(*http.Transport).DialContext(ctx, network, address)
		}
		<-n.t.Context().Done()
		return nil, net.ErrClosed
	}
	source, err := peers.New([]string{"http://replicas.test:8030"},
		func() string { return sdkKey }, held, &http.Client{Transport: &http.Transport{DialContext: dial}})
	require.NoError(n.t, err)
	return peers.Resolving(source, addresses...)
}

func nothing() *store.Snapshot { return &store.Snapshot{} }

const (
	first, second, third = "127.0.0.2", "127.0.0.3", "127.0.0.4"
	self, hanging        = "127.0.0.5", "127.0.0.6"
)

func TestAReplicaThatStartsInAnOutageTakesTheNewestPeersData(t *testing.T) {
	onNetwork(t, func(t *testing.T, n *network) {
		began := time.Now()
		n.start(first, flagpipe.Config{Synchronizers: upstream(copyOf(9, time.Hour))})
		n.start(second, flagpipe.Config{
			Synchronizers: upstream(copyOf(3, time.Minute)),
			Overrides:     pipelinetest.NewScript("overrides", pipelinetest.Send(pipeline.Result{Data: flagAt(7)})),
		})
		n.start(third, flagpipe.Config{Synchronizers: upstream(copyOf(2, time.Minute))})
		flags := n.start(self, flagpipe.Config{Synchronizers: upstream()}, first, second, third, self, hanging)

		require.NoError(t, flags.WaitReady(t.Context()))
		assert.Equal(t, 4*time.Second, time.Since(began), "half for the address that does not answer, and half for the upstream")
		time.Sleep(10 * time.Minute)
		data, status := flags.Current()
		assert.Equal(t, 3, versionIn(data))
		assert.Equal(t, flagpipe.Interrupted, status.State)
		assert.True(t, began.Add(-time.Minute).Equal(status.ConfirmedAt), "copying makes nothing newer")
		assert.EqualValues(t, 1, n.downloads.Load(), "later rounds find nothing newer")
	})
}

func TestAPeerThatHangsDoesNotPutTheCacheBeforeTheUpstream(t *testing.T) {
	cache := flagpipe.Cache{Path: filepath.Join(t.TempDir(), "flags.cache")}
	live := func(version int) []pipeline.Source {
		return []pipeline.Source{pipeline.NewSource("upstream", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
			time.Sleep(500 * time.Millisecond)
			_ = pipeline.Send(ctx, out, pipeline.Result{Data: flagAt(version)})
			<-ctx.Done()
			return nil
		})}
	}
	onNetwork(t, func(_ *testing.T, n *network) {
		n.start(self, flagpipe.Config{Cache: cache, Synchronizers: live(1)})
		time.Sleep(time.Second)
	})
	onNetwork(t, func(t *testing.T, n *network) {
		flags := n.start(self, flagpipe.Config{Cache: cache, Synchronizers: live(2)}, hanging)
		require.Equal(t, 1, versionIn(flags.Snapshot()))
		require.NoError(t, flags.WaitReady(t.Context()))
		assert.Equal(t, 2, versionIn(flags.Snapshot()))
	})
}

// slowly holds up each download for d.
func slowly(d time.Duration) func(http.Handler) http.Handler {
	return func(relay http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				select {
				case <-time.After(d):
				case <-r.Context().Done():
				}
			}
			relay.ServeHTTP(w, r)
		})
	}
}

func TestAPeerThatStallsHidesNoOther(t *testing.T) {
	for name, row := range map[string]struct {
		newest, other time.Duration
		want          int
	}{
		"the newest stalls":       {time.Hour, 0, 2},
		"the newest is only slow": {2 * time.Second, time.Hour, 3},
	} {
		t.Run(name, func(t *testing.T) {
			onNetwork(t, func(t *testing.T, n *network) {
				n.front = slowly(row.newest)
				n.start(first, flagpipe.Config{Synchronizers: upstream(copyOf(3, time.Second))})
				n.front = slowly(row.other)
				n.start(second, flagpipe.Config{Synchronizers: upstream(copyOf(2, time.Minute))})
				flags := n.start(self, flagpipe.Config{Synchronizers: upstream()}, first, second, self, hanging)
				time.Sleep(5 * time.Second)
				assert.Equal(t, row.want, versionIn(flags.Snapshot()))
			})
		})
	}
}

func TestTheSameDataIsConfirmedWithNoDownload(t *testing.T) {
	onNetwork(t, func(t *testing.T, n *network) {
		began := time.Now()
		flags := n.start(self, flagpipe.Config{Synchronizers: upstream(copyOf(1, time.Hour))}, self, first)
		time.Sleep(5 * time.Second)
		n.start(first, flagpipe.Config{Synchronizers: upstream(copyOf(1, 5*time.Second))})
		time.Sleep(5 * time.Minute)
		assert.WithinDuration(t, began, flags.Status().ConfirmedAt, 0)
		assert.Zero(t, n.downloads.Load())
	})
}

func TestAnUpstreamRelaysOverridesComeThroughAPeerWithTheSameData(t *testing.T) {
	onNetwork(t, func(t *testing.T, n *network) {
		flags := n.start(self, flagpipe.Config{Synchronizers: upstream(copyOf(1, 0))}, self, first)
		time.Sleep(5 * time.Second)
		data := new(store.Snapshot).Apply(*flagAt(1))
		kill := new(store.Snapshot).Apply(pipeline.ChangeSet{
			Intent: pipeline.Full, Provenance: pipeline.Provenance{OverriddenAt: time.Now()},
			Changes: []pipeline.Change{pipeline.Put(pipeline.KindFlag, "a", 1, []byte(`{"key":"a","version":1,"on":false}`))},
		})
		relayed := copyOf(1, time.Minute)
		*relayed.Data = data.WithRelayOverrides(kill).FullWithRelayOverrides()
		n.start(first, flagpipe.Config{Synchronizers: upstream(relayed)})
		time.Sleep(5 * time.Minute)
		assert.Equal(t, 1, flags.Snapshot().Overrides().Len())
		assert.EqualValues(t, 1, n.downloads.Load())
	})
}

func TestAPeerOfAnotherEnvironmentIsRefusedByName(t *testing.T) {
	onNetwork(t, func(t *testing.T, n *network) {
		flags := n.start(self, flagpipe.Config{Synchronizers: upstream(copyOf(1, time.Hour))}, self, first)
		time.Sleep(5 * time.Second)
		staging := copyOf(9, 0)
		staging.EnvironmentID = "staging"
		n.start(first, flagpipe.Config{Synchronizers: upstream(staging)})
		time.Sleep(5 * time.Minute)

		data, status := flags.Current()
		assert.Equal(t, 1, versionIn(data))
		assert.Zero(t, n.downloads.Load())
		refusal := status.Sources[slices.IndexFunc(status.Sources, func(s monitor.SourceStatus) bool { return s.Name == "peers" })].LastError
		assert.ErrorContains(t, refusal, `"staging" is offered, and "production" is held`)
	})
}

// A formerWriter gives the report as an earlier release does: the age, the date and the digest alone.
type formerWriter struct{ http.ResponseWriter }

var laterWords = regexp.MustCompile(` (env=|rev=|sum=|lowered=|traced|verified)\S*`)

func (w formerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w formerWriter) Write(p []byte) (int, error) {
	const name = "X-Flagpipe-Freshness"
	w.Header().Set(name, laterWords.ReplaceAllString(w.Header().Get(name), ""))
	return w.ResponseWriter.Write(p)
}

func TestAPeerOfTheLastReleaseIsJudgedByItsItems(t *testing.T) {
	onNetwork(t, func(t *testing.T, n *network) {
		flags := n.start(self, flagpipe.Config{Synchronizers: upstream(copyOf(2, 0))}, self, first, second)
		time.Sleep(5 * time.Second)
		n.front = func(relay http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				relay.ServeHTTP(formerWriter{w}, r)
				_, _ = formerWriter{w}.Write(nil) // a HEAD writes nothing
			})
		}
		n.start(first, flagpipe.Config{Synchronizers: upstream(copyOf(1, 0))})
		n.start(second, flagpipe.Config{Synchronizers: upstream(copyOf(3, 10*time.Second))})
		time.Sleep(5 * time.Minute)
		assert.Equal(t, 3, versionIn(flags.Snapshot()))
	})
}

func TestFaultsNameTheirCause(t *testing.T) {
	onNetwork(t, func(t *testing.T, n *network) {
		n.start(first, flagpipe.Config{Synchronizers: upstream()})
		require.ErrorContains(t, testkit.Start(t, n.peers("sdk-other-key", nothing, first), "").End(), "replicas.test:8030: HTTP 401")
		require.ErrorContains(t, testkit.Start(t, n.peers(key, nothing, first), "").End(), "no peer has data")
	})
	_, err := peers.New([]string{"http://127.0.0.1", "replicas:8030"}, func() string { return key }, nothing, nil)
	require.ErrorContains(t, err, "peer 2: the base URL is not valid")
}
