package ldsdk_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func probe(handler http.Handler) string {
	synctest.Wait()
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	return fmt.Sprint(response.Code, " ", strings.TrimSpace(response.Body.String()))
}

func TestReadinessFollowsThePipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := pipelinetest.NewScript("source")
		system := scripted(source, "")
		anyAge, recent := system.Readiness(0), system.Readiness(time.Minute)
		assert.Equal(t, "503 not ready: the client has not been made", probe(anyAge))

		start(t, system)
		assert.Equal(t, "503 not ready: initializing", probe(anyAge))

		source.Add(sending(pipeline.Full, flag("a", 1, 1)))
		assert.Equal(t, []string{"200 ready", "200 ready"}, []string{probe(anyAge), probe(recent)})

		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"200 ready", "503 stale: last confirmed 2m0s ago"}, []string{probe(anyAge), probe(recent)})
	})
}

func TestReadinessCountsAPersistentStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		system := db.behind(scripted(pipelinetest.NewScript("silent"), ""))
		c := start(t, system)
		assert.Equal(t, "503 not ready: initializing", probe(system.Readiness(0)))

		pod(t, db, flag("a", 1, 1))
		time.Sleep(time.Minute)
		assert.Equal(t, "200 ready", probe(system.Readiness(0)))
		assert.Equal(t, "503 stale: last confirmed 1m0s ago", probe(system.Readiness(time.Second)))
		assert.True(t, c.Initialized())
		assert.Equal(t, 1, c.value("a"))
	})
}

func TestAnOfflineClientIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		system := db.behind(scripted(serving(flag("a", 1, 1)), ""))
		makeClient(t, system.Configure(ld.Config{Offline: true}), time.Second)
		assert.Equal(t, "200 ready: offline", probe(system.Readiness(time.Minute)))
		assert.Equal(t, counts{}, db.counted())
	})
}
