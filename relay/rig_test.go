package relay_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
)

const sdkKey = "sdk-relay-test"

var (
	streamRoutes = []string{"/sdk/stream", "/all"}
	pollRoutes   = []string{"/sdk/poll", "/sdk/latest-all", "/sdk/flags", "/sdk/flags/a", "/sdk/segments/s"}
)

// flag serves value to everyone.
func flag(key string, version int, value string) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, version, fmt.Appendf(nil,
		`{"key":%q,"version":%d,"on":false,"variations":[%q],"offVariation":0}`, key, version, value))
}

// unparsable is valid JSON, and no flag.
func unparsable(key string, version int) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, version, fmt.Appendf(nil, `{"key":%q,"version":%d,"rules":5}`, key, version))
}

func segment(key string, version int) pipeline.Change {
	return pipeline.Put(pipeline.KindSegment, key, version, fmt.Appendf(nil, `{"key":%q,"version":%d}`, key, version))
}

func deletion(key string, version int) pipeline.Change {
	return pipeline.Delete(pipeline.KindFlag, key, version)
}

// A replica is a pipeline and its relay, both running.
type replica struct {
	*relay.Handler
	flags        *flagpipe.Composite
	logs         *testkit.Logs
	stopPipeline func()
	stop         func()
}

func startReplica(t *testing.T, upstream flagpipe.Config, cfg relay.Config) *replica {
	t.Helper()
	r := &replica{logs: &testkit.Logs{}}
	upstream.Logger, cfg.Logger = slog.New(slog.DiscardHandler), r.logs.Logger()
	if cfg.SDKKeys == nil {
		cfg.SDKKeys = []string{sdkKey}
	}
	var err error
	r.flags, err = flagpipe.New(upstream)
	require.NoError(t, err)
	r.Handler, err = relay.New(r.flags, cfg)
	require.NoError(t, err)

	r.stopPipeline = background(t, r.flags.Run)
	stopRelay := background(t, r.Run)
	r.stop = func() { stopRelay(); r.stopPipeline() }
	return r
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, run(ctx)) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// A scripted replica lives in a synctest bubble. When one of its methods
// returns, every client that reads has what followed from it.
type scripted struct {
	*replica
	t                   *testing.T
	upstream, overrides *pipelinetest.Script
	client              *http.Client
}

func startScripted(t *testing.T, cfg relay.Config, items ...pipeline.Change) *scripted {
	t.Helper()
	s := startScriptedWith(t, flagpipe.Config{}, cfg)
	if len(items) > 0 {
		s.replace(items...)
	}
	return s
}

func startScriptedWith(t *testing.T, upstream flagpipe.Config, cfg relay.Config) *scripted {
	t.Helper()
	s := &scripted{t: t, upstream: pipelinetest.NewScript("upstream"), overrides: pipelinetest.NewScript("overrides")}
	upstream.Synchronizers, upstream.Overrides = []pipeline.Source{s.upstream}, s.overrides
	s.replica = startReplica(t, upstream, cfg)
	s.client = testkit.ServeInMemory(t, s)
	s.override()
	return s
}

func (s *scripted) send(r pipeline.Result) {
	s.upstream.Add(pipelinetest.Send(r))
	synctest.Wait()
}

func (s *scripted) deliver(intent pipeline.Intent, changes []pipeline.Change) {
	s.send(pipeline.Result{EnvironmentID: "env-1", Data: &pipeline.ChangeSet{
		Intent: intent, Changes: changes, Selector: pipeline.Selector{State: "upstream", Version: 1},
	}})
}

func (s *scripted) replace(items ...pipeline.Change)  { s.deliver(pipeline.Full, items) }
func (s *scripted) change(changes ...pipeline.Change) { s.deliver(pipeline.Partial, changes) }
func (s *scripted) confirm()                          { s.deliver(pipeline.None, nil) }
func (s *scripted) cutOff()                           { s.send(pipeline.Result{Err: io.ErrUnexpectedEOF}) }

func (s *scripted) override(items ...pipeline.Change) {
	s.overrides.Add(pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: items}}))
	synctest.Wait()
}

// request has the right key, unless the pairs of header names and values say otherwise.
func request(method, target string, body io.Reader, header ...string) *http.Request {
	r := httptest.NewRequest(method, testkit.PipeURL+target, body)
	r.RequestURI = ""
	r.Header.Set("Authorization", sdkKey)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return r
}

// get is for a request that ends by itself.
func (r *replica) get(target string, header ...string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, request(http.MethodGet, target, nil, header...))
	return w
}

// selector returns the one that a client would be given.
func (s *scripted) selector() string {
	events := pollEvents(s.t, s.get("/sdk/poll").Body.Bytes())
	return events[len(events)-1].fields(s.t).State
}

// A tap collects what a stream sends.
type tap struct {
	status int
	header http.Header
	close  func()

	mu    sync.Mutex
	text  strings.Builder
	ended bool
}

func (s *scripted) tap(target string, header ...string) *tap {
	s.t.Helper()
	resp, err := s.client.Do(request(http.MethodGet, target, nil, header...)) //nolint:bodyclose // by the tap
	require.NoError(s.t, err)
	tp := &tap{status: resp.StatusCode, header: resp.Header, close: func() { _ = resp.Body.Close(); synctest.Wait() }}
	s.t.Cleanup(tp.close)
	go func() {
		for lines := bufio.NewReader(resp.Body); !tp.hasEnded(); {
			line, err := lines.ReadString('\n')
			tp.mu.Lock()
			tp.text.WriteString(line)
			tp.ended = err != nil
			tp.mu.Unlock()
		}
	}()
	synctest.Wait()
	return tp
}

// take returns what has come since it was last called.
func (tp *tap) take() string {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	defer tp.text.Reset()
	return tp.text.String()
}

func (tp *tap) hasEnded() bool {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return tp.ended
}
