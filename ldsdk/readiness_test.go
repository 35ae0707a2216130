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
		assert.Equal(t, "503 not ready: the persistent store is empty", probe(system.Readiness(0)))

		pod(t, db, flag("a", 1, 1))
		assert.Equal(t, "200 ready: from the persistent store", probe(system.Readiness(0)))
		assert.Equal(t, "503 stale: no source has confirmed the data", probe(system.Readiness(time.Hour)))
		assert.Equal(t, 1, c.value("a"))

		db.set(faults{latency: time.Minute})
		assert.Equal(t, "503 not ready: the persistent store does not answer", probe(system.Readiness(0)))
		db.set(faults{down: true})
		time.Sleep(time.Minute)
		assert.Equal(t, "503 not ready: the persistent store is down", probe(system.Readiness(0)))
		assert.Equal(t, -1, c.value("a"))
	})
}

func TestReadinessNoticesAStoreThatIsEmptied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for cache, want := range map[string]string{"": "503 not ready: the persistent store is empty", cacheOf(t, flag("a", 9, 9)): "200 ready"} {
			time.Sleep(time.Minute) // the cache is from before the start
			db := newDatabase()
			db.rewriteAsAnotherSDK(map[string]int{"a": 1})
			system := db.behind(scripted(pipelinetest.NewScript("silent"), cache))
			c := start(t, system)
			time.Sleep(time.Minute)
			assert.Equal(t, "200 ready: from the persistent store", probe(system.Readiness(0)))

			db.empty()
			assert.Equal(t, want, probe(system.Readiness(0)))
			assert.Equal(t, cache != "", c.value("a") == 9)
		}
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
