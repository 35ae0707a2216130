package bench

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
)

// A service reads this many of the flags.
const evaluated = 100

var device = ldcontext.NewBuilder("d").Kind("device").SetInt("build", 9999).Build()

// A clientSide is one way to give a whole SDK client its data.
type clientSide struct {
	name string
	// settles outwaits what a client does just after its start: connecting its
	// stream and, through Configure, one pass over the flags.
	settles time.Duration
	config  func(url string, mode flagpipe.Mode) ld.Config
}

var (
	sdkDefaultClient = clientSide{sdkDefaultSide, time.Second / 4, func(url string, _ flagpipe.Mode) ld.Config {
		return ld.Config{ServiceEndpoints: ldcomponents.RelayProxyEndpoints(url)}
	}}
	officialClient = clientSide{officialSide, time.Second / 4, func(url string, mode flagpipe.Mode) ld.Config {
		modes := ldcomponents.DataSystem().WithRelayProxyEndpoints(url)
		if mode == flagpipe.ModeStreaming {
			return ld.Config{DataSystem: modes.Streaming()}
		}
		return ld.Config{DataSystem: modes.Default()}
	}}
	flagpipeClient = clientSide{"flagpipe", 2 * time.Second, func(url string, mode flagpipe.Mode) ld.Config {
		return ldsdk.DataSystem(flagpipe.Options{StreamURL: url, PollURL: url, Mode: mode}).Configure(ld.Config{})
	}}
	clientSides = []clientSide{sdkDefaultClient, officialClient, flagpipeClient}
)

func (s clientSide) connect(b *testing.B, url string, mode flagpipe.Mode) (client *ld.LDClient, stop func()) {
	config := s.config(url, mode)
	config.Events, config.DiagnosticOptOut, config.Logging = ldcomponents.NoEvents(), true, ldcomponents.NoLogging()
	client, err := ld.MakeCustomClient(sdkKey, config, patience)
	require.NoError(b, err)
	return client, func() { require.NoError(b, client.Close()) }
}

// A service has a server of its workload, and knows what the SDK alone makes of it.
type service struct {
	url   string
	flags int
	reads []read // spread evenly over the flags
}

// A read is a flag that a service evaluates, and its right value.
type read struct {
	key  string
	want ldvalue.Value
}

func newService(b *testing.B, w workload) service {
	s := service{url: serveClients(b, w)}
	client, stop := sdkDefaultClient.connect(b, s.url, flagpipe.ModeStreaming)
	defer stop()
	values := client.AllFlagsState(device).ToValuesMap()
	keys := slices.Sorted(maps.Keys(values))
	require.NotEmpty(b, keys)
	s.flags = len(keys)
	for i := range evaluated {
		key := keys[i*len(keys)/evaluated]
		s.reads = append(s.reads, read{key, values[key]})
	}
	return s
}

// start returns a client that is ready, and has evaluated the flags that the service reads.
func (s service) start(b *testing.B, side clientSide, mode flagpipe.Mode) (client *ld.LDClient, stop func()) {
	client, stop = side.connect(b, s.url, mode)
	for _, r := range s.reads {
		r.evaluate(b, client)
	}
	return client, stop
}

func (r read) evaluate(b *testing.B, client *ld.LDClient) {
	if value, err := client.JSONVariation(r.key, device, ldvalue.Null()); err != nil || !value.Equal(r.want) {
		b.Errorf("%q is %s, want %s; error: %v", r.key, value, r.want, err)
	}
}

// serveClients answers a poll, an FDv1 stream, and an FDv2 stream, which resumes from any selector.
func serveClients(b *testing.B, w workload) (url string) {
	poll, fdv1Stream, stream, resumed := w.poll(), w.fdv1Stream(), w.stream(), streamOf(intent("none"))
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "poll") {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(poll)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		switch {
		case r.URL.Path == "/all":
			_, _ = w.Write(fdv1Stream)
		case r.URL.Query().Get("basis") == "":
			_, _ = w.Write(stream)
		default:
			_, _ = w.Write(resumed)
		}
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	b.Cleanup(s.Close)
	return s.URL
}

// BenchmarkClient is MakeCustomClient and the first evaluations, and the heap that the
// client holds once it has settled. The SDK's default is the same in both modes.
func BenchmarkClient(b *testing.B) { onMainWorkload(b, compareStarts) }

func compareStarts(b *testing.B, w workload) {
	s := newService(b, w)
	for _, mode := range []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeStreaming} {
		sides := comparison{}
		for _, side := range clientSides {
			b.Run("mode="+string(mode)+"/side="+side.name, func(b *testing.B) {
				before := liveHeap()
				_, stop := s.start(b, side, mode)
				time.Sleep(side.settles)
				held := liveHeap() - before
				stop()

				measure(b, func() func() {
					_, stop := s.start(b, side, mode)
					return stop
				})
				b.ReportMetric(held, "held-B")
				sides.report(b, side.name, "time", nsPerOp(b))
				sides.report(b, side.name, "heap", held)
			})
		}
	}
}
