package transport_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
	"github.com/flagpipe/flagpipe/transport/sse"
)

// The tests here are of what all four HTTP sources must do alike.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const sdkKey = "sdk-secret-key"

// A kind is one of the HTTP sources, with a good response written out by hand.
type kind struct {
	name, path string
	streams    bool
	create     func(transport.Endpoint) (pipeline.Source, error)
	head, tail string // what goes round a flag's object
	want       string
}

const object = `{"version":1}`

var kinds = []kind{
	{
		name: "stream", path: "/sdk/stream", streams: true,
		create: func(e transport.Endpoint) (pipeline.Source, error) { return sse.New(sse.Config{Endpoint: e}) },
		head: "event: server-intent\ndata: {\"payloads\":[{\"intentCode\":\"xfer-full\"}]}\n\n" +
			"event: put-object\ndata: {\"kind\":\"flag\",\"key\":\"a\",\"version\":1,\"object\":",
		tail: "}\n\nevent: payload-transferred\ndata: {\"state\":\"s1\",\"version\":1}\n\n",
		want: "full @s1 flag/a:1=" + object,
	},
	{
		name: "poll", path: "/sdk/poll",
		create: func(e transport.Endpoint) (pipeline.Source, error) { return poll.New(poll.Config{Endpoint: e}) },
		head: `{"events":[{"event":"server-intent","data":{"payloads":[{"intentCode":"xfer-full"}]}},` +
			`{"event":"put-object","data":{"kind":"flag","key":"a","version":1,"object":`,
		tail: `}},{"event":"payload-transferred","data":{"state":"s1","version":1}}]}`,
		want: "full @s1 flag/a:1=" + object,
	},
	{
		name: "fdv1-stream", path: "/all", streams: true,
		create: func(e transport.Endpoint) (pipeline.Source, error) { return sse.NewFDv1(sse.Config{Endpoint: e}) },
		head:   "event: put\ndata: {\"path\":\"/\",\"data\":{\"flags\":{\"a\":", tail: "}}}\n\n",
		want: "full flag/a:1=" + object,
	},
	{
		name: "fdv1-poll", path: "/sdk/latest-all",
		create: func(e transport.Endpoint) (pipeline.Source, error) { return poll.NewFDv1(poll.Config{Endpoint: e}) },
		head:   `{"flags":{"a":`, tail: "}}",
		want: "full flag/a:1=" + object,
	},
}

func eachKind(t *testing.T, test func(*testing.T, kind)) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) { test(t, k) })
	}
}

func (k kind) body() string { return k.head + object + k.tail }

// ServeHTTP sends the good response, as text/plain, and keeps a stream open.
func (k kind) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	flush(w, k.body())
	if k.streams {
		<-r.Context().Done()
	}
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func (k kind) start(t *testing.T, e transport.Endpoint) *testkit.Attempt {
	if e.SDKKey == "" {
		e.SDKKey = sdkKey
	}
	source, err := k.create(e)
	require.NoError(t, err)
	require.Equal(t, k.name, source.Name())
	return testkit.Start(t, source, "")
}

func (k kind) requireData(t *testing.T, a *testkit.Attempt) pipeline.Result {
	t.Helper()
	r := a.Next()
	require.NoError(t, r.Err)
	require.Equal(t, k.want, testkit.Describe(r.Data))
	return r
}

func onLoopback(t *testing.T, handler http.HandlerFunc) transport.Endpoint {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return transport.Endpoint{URL: server.URL}
}

func inMemory(t *testing.T, handler http.HandlerFunc) transport.Endpoint {
	return transport.Endpoint{URL: testkit.PipeURL, Client: testkit.ServeInMemory(t, handler)}
}
