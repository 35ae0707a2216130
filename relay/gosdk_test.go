package relay_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

// The SDK polls every 30 s at most, so it runs in fake time, over pipes.
func TestTheOfficialGoSDK(t *testing.T) {
	for route, configure := range map[string]func(c *ld.Config, url string){
		"/sdk/stream": func(c *ld.Config, url string) {
			c.DataSystem = ldcomponents.DataSystem().WithRelayProxyEndpoints(url).Default()
		},
		"/sdk/poll": func(c *ld.Config, url string) {
			c.DataSystem = ldcomponents.DataSystem().WithRelayProxyEndpoints(url).Polling()
		},
		"/all":            func(c *ld.Config, _ string) { c.DataSource = ldcomponents.StreamingDataSource() },
		"/sdk/latest-all": func(c *ld.Config, _ string) { c.DataSource = ldcomponents.PollingDataSource() },
	} {
		for name, play := range scenes {
			t.Run(route[1:]+"/"+name, func(t *testing.T) {
				upstream := newUpstream(t) // its socket would keep fake time from advancing
				inFakeTime(t, func(t *testing.T) {
					f := &fleet{t: t, upstream: upstream, route: route, tick: time.Second}
					f.serve = func(h http.Handler) (string, *http.Client) { return testkit.PipeURL, testkit.ServeInMemory(t, h) }
					f.startSDK = func(url string, client *http.Client) sdk {
						config := ld.Config{
							ServiceEndpoints: ldcomponents.RelayProxyEndpoints(url),
							HTTP:             ldcomponents.HTTPConfiguration().HTTPClientFactory(func() *http.Client { return new(*client) }),
							Events:           ldcomponents.NoEvents(),
							DiagnosticOptOut: true,
							Logging:          ldcomponents.NoLogging(),
						}
						configure(&config, url)
						return startGoSDK(t, config)
					}
					f.play(play)
				})
			})
		}
	}
}

// inFakeTime is [synctest.Test] without its panic over goroutines that outlast
// the test. Each of the SDK's pollers leaves one blocked after Close.
func inFakeTime(t *testing.T, test func(*testing.T)) {
	var finished atomic.Bool
	defer func() {
		if finished.Load() {
			_ = recover()
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() {
			synctest.Wait()
			finished.Store(true)
		})
		test(t)
	})
}

func startGoSDK(t *testing.T, config ld.Config) sdk {
	client, err := ld.MakeCustomClient(sdkKey, config, time.Minute)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return func(key string) string {
		value, _ := client.StringVariation(key, ldcontext.New("user"), "absent")
		return value
	}
}
