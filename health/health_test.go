package health_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func run(t *testing.T, cfg flagpipe.Config, unparsable ...pipeline.ItemID) *flagpipe.Composite {
	cfg.Logger = slog.New(slog.DiscardHandler)
	c, err := flagpipe.New(cfg)
	require.NoError(t, err)
	c.ReportUnparsable(func() []pipeline.ItemID { return unparsable })
	go func() { assert.NoError(t, c.Run(t.Context())) }()
	return c
}

func get(handler http.Handler) *httptest.ResponseRecorder {
	synctest.Wait()
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response
}

func probe(c *flagpipe.Composite, maxAge time.Duration) string {
	response := get(health.Readiness(c, maxAge))
	return fmt.Sprint(response.Code, " ", response.Body)
}

var flags = pipeline.Result{EnvironmentID: "production", Data: &pipeline.ChangeSet{
	Intent: pipeline.Full, Changes: []pipeline.Change{pipeline.Put(pipeline.KindFlag, "banner", 1, []byte(`"private value"`))},
}}

func TestReadiness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := pipelinetest.NewScript("stream")
		c := run(t, flagpipe.Config{
			Initializers: []pipeline.Source{pipelinetest.NewScript("file", pipelinetest.Send(flags))}, Synchronizers: []pipeline.Source{stream},
		})
		assert.Equal(t, "503 not ready: initializing\n", probe(c, 0))

		time.Sleep(2 * time.Second)
		assert.Equal(t, "200 ready\n", probe(c, 0))
		assert.Equal(t, "503 stale: no source has confirmed the data\n", probe(c, time.Minute))

		stream.Add(pipelinetest.Send(flags))
		time.Sleep(time.Minute)
		assert.Equal(t, "200 ready\n", probe(c, time.Minute))
		time.Sleep(time.Second)
		assert.Equal(t, "503 stale: last confirmed 1m1s ago\n", probe(c, time.Minute))
		assert.Equal(t, "200 ready\n", probe(c, 0))
	})
}

func TestANilCompositeIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Regexp(t, "^500 .*nil Composite", probe(nil, 0))
		assert.Contains(t, get(health.Status(nil)).Body.String(), "nil Composite")
	})
}

func TestStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := pipelinetest.NewScript("stream")
		c := run(t, flagpipe.Config{Synchronizers: []pipeline.Source{stream}, FDv1: []pipeline.Source{pipelinetest.NewScript("fdv1")}})
		assert.NotRegexp(t, "ageSeconds|confirmedAt|recoversAt", get(health.Status(c)).Body.String())

		stream.Add(pipelinetest.Send(flags), pipelinetest.Send(pipeline.Result{Err: errors.New("<b>down</b>"), Fallback: &pipeline.Directive{TTL: time.Hour}}))
		time.Sleep(1500 * time.Millisecond)
		response := get(health.Status(c))
		assert.Equal(t, http.StatusOK, response.Code)
		assert.Equal(t, "application/json", response.Header().Get("Content-Type"))
		assert.NotContains(t, response.Body.String(), "<b>")
		assert.JSONEq(t, `{
			"state": "interrupted", "since": "2000-01-01T00:00:00Z", "ready": true, "source": "fdv1",
			"fallback": true, "recoversAt": "2000-01-01T01:00:00Z", "confirmedAt": "2000-01-01T00:00:00Z", "ageSeconds": 1.5,
			"items": 1, "error": "stream: <b>down</b>", "environmentId": "production",
			"sources": [
				{"name": "stream", "role": "synchronizer", "standing": "suspended", "error": "stream: <b>down</b>"},
				{"name": "fdv1", "role": "fdv1", "standing": "available"}
			],
			"counts": {"changeSets": 1, "errors": 1, "failovers": 0, "fallbacks": 1, "recoveries": 0, "rejections": 0, "passedOver": 0},
			"selector": "", "digest": "`+c.Snapshot().Digest()+`",
			"overrides": {"count": 0, "items": [], "loaded": false}, "unparsable": {"count": 0, "items": []},
			"history": [
				{"time": "2000-01-01T00:00:00Z", "kind": "switch", "source": "stream", "text": "starting"},
				{
					"time": "2000-01-01T00:00:00Z", "kind": "changes", "source": "stream", "count": 1,
					"changes": [{"kind": "flag", "key": "banner", "version": 1}], "text": "full transfer: flag banner set (version 1)"
				},
				{"time": "2000-01-01T00:00:00Z", "kind": "ready", "source": "stream", "text": "ready"},
				{"time": "2000-01-01T00:00:00Z", "kind": "error", "source": "stream", "error": "<b>down</b>", "text": "error: <b>down</b>"},
				{
					"time": "2000-01-01T00:00:00Z", "kind": "fallback", "source": "fdv1", "from": "stream", "until": "2000-01-01T01:00:00Z",
					"text": "fallback: the server ordered FDv1 for 1h0m0s, until 01:00:00"
				}
			]
		}`, response.Body.String())
	})
}
