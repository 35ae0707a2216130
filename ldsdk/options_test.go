package ldsdk_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/ldsdk"
)

func TestTheSDKsOwnSettingsApplyToEveryRequest(t *testing.T) {
	for name, reach := range map[string]func(*testing.T, *flagtest.Server) (string, *ldcomponents.HTTPConfigurationBuilder){
		"a private CA": func(t *testing.T, server *flagtest.Server) (string, *ldcomponents.HTTPConfigurationBuilder) {
			secure := httptest.NewTLSServer(server)
			t.Cleanup(secure.Close)
			return secure.URL, ldcomponents.HTTPConfiguration().CACert(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
		},
		"a proxy": func(_ *testing.T, server *flagtest.Server) (string, *ldcomponents.HTTPConfigurationBuilder) {
			return testkit.PipeURL, ldcomponents.HTTPConfiguration().ProxyURL(server.URL())
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := newServer(t)
			url, httpConfig := reach(t, server)
			c := makeClient(t, ldsdk.DataSystem(flagpipe.Options{Header: http.Header{"x-team": {"checkout"}}}).Configure(ld.Config{
				ServiceEndpoints: ldcomponents.RelayProxyEndpoints(url),
				HTTP:             httpConfig.Header("X-Theirs", "yes").Wrapper("wrapper", "1"),
				ApplicationInfo:  interfaces.ApplicationInfo{ApplicationID: "shop"},
			}), time.Minute)
			require.NoError(t, c.err)
			testkit.Await(t, "the stream", func() bool { return server.Streams() == 1 })
			server.FallBack(time.Hour)
			testkit.Await(t, "the FDv1 poll", func() bool { return len(server.Requests()) == 3 })

			for _, r := range server.Requests() {
				for name, want := range map[string]string{
					"Authorization": sdkKey, "X-Team": "checkout", "X-Theirs": "yes", "User-Agent": "GoClient/" + ld.Version,
					"X-LaunchDarkly-Wrapper": "wrapper/1", "X-LaunchDarkly-Tags": "application-id/shop",
				} {
					assert.Equal(t, want, r.Header.Get(name), r.Route)
				}
				assert.NotEmpty(t, r.Header.Get("X-LaunchDarkly-Instance-Id"))
			}
			assert.NotEmpty(t, c.logs.With(`WARN: flagpipe: msg="falling back to FDv1"`))
			assert.NotEmpty(t, c.logs.With(`INFO: flagpipe: msg="source delivering"`))
			assert.NotEmpty(t, c.logs.With(`DEBUG: flagpipe: msg="source starting"`))
		})
	}
}

func TestTheSDKsTimeoutDoesNotCutAStream(t *testing.T) {
	withServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
		theirs, logs := options.Client, &testkit.Logs{}
		theirs.Timeout, options.Client, options.Logger = 3*time.Second, nil, logs.Logger()
		c := makeClient(t, ldsdk.DataSystem(options).Configure(ld.Config{
			HTTP: ldcomponents.HTTPConfiguration().HTTPClientFactory(func() *http.Client { return theirs }),
		}), time.Second)
		time.Sleep(time.Hour)
		assert.Len(t, server.Requests(), 2)
		assert.NotEmpty(t, logs.With("source delivering"))
		assert.Empty(t, c.logs.With("source delivering"), "a logger in the options replaces the SDK's")
	})
}

// completed returns the options that a config function is given. Nothing connects.
func completed(t *testing.T, options flagpipe.Options, config ld.Config) (got flagpipe.Options) {
	errSeenEnough := errors.New("seen enough")
	c := makeClient(t, ldsdk.Custom(options, func(o flagpipe.Options) (flagpipe.Config, error) {
		got = o
		return flagpipe.Config{}, errSeenEnough
	}).Configure(config), 0)
	require.ErrorIs(t, c.err, errSeenEnough)
	return got
}

func TestARelayUserNeverReachesTheDefaultHosts(t *testing.T) {
	const relay, other, regional = "http://127.0.0.1:1", "http://127.0.0.1:2", "https://stream.eu.launchdarkly.com?filter=web"
	for _, test := range []struct {
		options      flagpipe.Options
		endpoints    interfaces.ServiceEndpoints
		stream, poll string
	}{
		{},
		{endpoints: interfaces.ServiceEndpoints{Streaming: relay}, stream: relay, poll: relay},
		{endpoints: interfaces.ServiceEndpoints{Polling: relay}, stream: relay, poll: relay},
		{endpoints: interfaces.ServiceEndpoints{Streaming: relay}.WithPartialSpecification(), stream: relay, poll: ldcomponents.DefaultPollingBaseURI},
		{endpoints: interfaces.ServiceEndpoints{Polling: "https://app.launchdarkly.com"}, stream: "https://stream.launchdarkly.com", poll: "https://app.launchdarkly.com"},
		{options: flagpipe.Options{StreamURL: regional}, stream: regional, poll: "https://sdk.eu.launchdarkly.com?filter=web"},
		{options: flagpipe.Options{StreamURL: "127.0.0.1:1"}, stream: "127.0.0.1:1", poll: "127.0.0.1:1"}, // does not parse
		{options: flagpipe.Options{StreamURL: other}, endpoints: ldcomponents.RelayProxyEndpoints(relay), stream: other, poll: relay},
	} {
		got := completed(t, test.options, ld.Config{ServiceEndpoints: test.endpoints})
		assert.Equal(t, []string{sdkKey, test.stream, test.poll}, []string{got.SDKKey, got.StreamURL, got.PollURL})
	}
}

func TestAShortPollIntervalIsRaised(t *testing.T) {
	for given, want := range map[time.Duration]time.Duration{0: 30 * time.Second, time.Second: 30 * time.Second, time.Hour: time.Hour} {
		assert.Equal(t, want, completed(t, flagpipe.Options{PollInterval: given}, ld.Config{}).PollInterval)
	}
}

func TestARaisedConnectTimeoutIsTheWaitForHeaders(t *testing.T) {
	for _, test := range []struct{ theirs, ours, want time.Duration }{
		{theirs: 3 * time.Second},
		{theirs: 30 * time.Second, want: 30 * time.Second},
		{theirs: 30 * time.Second, ours: 15 * time.Second, want: 15 * time.Second},
	} {
		config := ld.Config{HTTP: ldcomponents.HTTPConfiguration().ConnectTimeout(test.theirs)}
		assert.Equal(t, test.want, completed(t, flagpipe.Options{HeaderTimeout: test.ours}, config).HeaderTimeout)
	}
}

func TestAClientStartsOnHeadersThatComeLate(t *testing.T) {
	server := newServer(t)
	synctest.Test(t, func(t *testing.T) {
		slow := testkit.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(11 * time.Second)
			server.ServeHTTP(w, r)
		}))
		slow.Timeout = 30 * time.Second
		c := makeClient(t, ldsdk.DataSystem(flagpipe.Options{Mode: flagpipe.ModeStreaming}).Configure(ld.Config{
			ServiceEndpoints: ldcomponents.RelayProxyEndpoints(testkit.PipeURL),
			HTTP:             ldcomponents.HTTPConfiguration().HTTPClientFactory(func() *http.Client { return slow }),
		}), 12*time.Second)
		require.NoError(t, c.err)
		assert.Equal(t, 1, c.value("a"))
	})
}

func TestASystemPrintsNoSecret(t *testing.T) {
	system := ldsdk.DataSystem(flagpipe.Options{SDKKey: sdkKey, PollURL: "http://127.0.0.1:1?secret"})
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		assert.NotContains(t, fmt.Sprintf(verb, system), "secret")
	}
}

func TestABadConfigFailsMakeCustomClient(t *testing.T) {
	for want, system := range map[string]*ldsdk.System{
		"unknown mode": ldsdk.DataSystem(flagpipe.Options{Mode: "push"}),
		"no function":  ldsdk.Custom(flagpipe.Options{}, nil),
		"nil source":   scripted(nil, ""),
	} {
		assert.ErrorContains(t, start(t, system).err, want)
	}
}

func TestNothingConnectsWhenOffline(t *testing.T) {
	withServer(t, func(t *testing.T, server *flagtest.Server, options flagpipe.Options) {
		system := ldsdk.DataSystem(options)
		c := makeClient(t, system.Configure(ld.Config{Offline: true}), time.Second)
		require.NoError(t, c.err)
		synctest.Wait()
		assert.Equal(t, -1, c.value("a"))
		assert.False(t, system.Composite().Status().Ready)
		assert.Empty(t, server.Requests())
	})
}

func TestAClientWithNoKeyStillSendsEventsToAHostOfItsOwn(t *testing.T) {
	server, posts := newServer(t), make(chan string, 10)
	events := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { posts <- r.URL.Path }))
	defer events.Close()
	system := ldsdk.DataSystem(flagpipe.Options{SDKKey: sdkKey, StreamURL: server.URL(), PollURL: server.URL()})
	client, err := ld.MakeCustomClient("", system.Configure(ld.Config{
		ServiceEndpoints: ldcomponents.RelayProxyEndpoints(events.URL), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging(),
	}), time.Minute)
	require.NoError(t, err)
	require.NoError(t, client.Identify(user))
	require.NoError(t, client.Close())
	require.Len(t, posts, 1)
	assert.Equal(t, "/bulk", <-posts)
}
