package bench

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
)

// A service reads this many of the flags.
const evaluated = 100

var (
	device        = ldcontext.NewBuilder("d").Kind("device").SetInt("build", 9999).Build()
	evaluatedKeys = sync.OnceValue(func() (keys []string) {
		for i := range evaluated {
			keys = append(keys, flagKey(i*usual/evaluated))
		}
		return keys
	})
)

const deviceValue = `café → C:\orders`

// A clientSide is one way to give a whole SDK client its data.
type clientSide struct {
	name string
	// settles outwaits what a client does just after its start: connecting its
	// stream and, through Configure, one pass over the flags.
	settles time.Duration
	config  func(url string, mode flagpipe.Mode) ld.Config
}

var clientSides = []clientSide{
	{officialSide, time.Second / 4, func(url string, mode flagpipe.Mode) ld.Config {
		modes := ldcomponents.DataSystem().WithRelayProxyEndpoints(url)
		if mode == flagpipe.ModeStreaming {
			return ld.Config{DataSystem: modes.Streaming()}
		}
		return ld.Config{DataSystem: modes.Default()}
	}},
	{"flagpipe", 2 * time.Second, func(url string, mode flagpipe.Mode) ld.Config {
		return ldsdk.DataSystem(flagpipe.Options{StreamURL: url, PollURL: url, Mode: mode}).Configure(ld.Config{})
	}},
}

// start returns a client that is ready, and has evaluated the flags that a service reads.
func (s clientSide) start(b *testing.B, url string, mode flagpipe.Mode) (client *ld.LDClient, stop func()) {
	config := s.config(url, mode)
	config.Events, config.DiagnosticOptOut, config.Logging = ldcomponents.NoEvents(), true, ldcomponents.NoLogging()
	client, err := ld.MakeCustomClient(sdkKey, config, patience)
	require.NoError(b, err)
	for _, key := range evaluatedKeys() {
		value, err := client.StringVariation(key, device, "")
		require.NoError(b, err)
		require.Equal(b, deviceValue, value)
	}
	return client, func() { require.NoError(b, client.Close()) }
}

// serveClients answers a poll, and a stream, which resumes from any selector.
func serveClients(b *testing.B) (url string) {
	poll, stream, resumed := rules.poll(), usualStream(), streamOf(intent("none"))
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "stream") {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(poll)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		if r.URL.Query().Get("basis") == "" {
			_, _ = w.Write(stream)
		} else {
			_, _ = w.Write(resumed)
		}
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	b.Cleanup(s.Close)
	return s.URL
}

// BenchmarkClient is MakeCustomClient and the first evaluations, and the heap
// that the client holds once it has settled.
func BenchmarkClient(b *testing.B) {
	url := serveClients(b)
	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeStreaming} {
		sides := comparison{}
		for _, side := range clientSides {
			b.Run("mode="+string(mode)+"/side="+side.name, func(b *testing.B) {
				before := liveHeap()
				_, stop := side.start(b, url, mode)
				time.Sleep(side.settles)
				held := liveHeap() - before
				stop()

				measure(b, func() func() {
					_, stop := side.start(b, url, mode)
					return stop
				})
				b.ReportMetric(held, "held-B")
				sides.report(b, side.name, "time", nsPerOp(b))
				sides.report(b, side.name, "heap", held)
			})
		}
	}
}
