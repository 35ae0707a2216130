package relay_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/relay"
)

func TestARouterPicksTheEnvironmentByKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		serving := func(value string) *relay.Handler {
			data := pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{flag("a", 1, value)}}
			source := pipelinetest.NewScript("stream", pipelinetest.Send(pipeline.Result{Data: &data}))
			return startReplica(t, flagpipe.Config{Synchronizers: []pipeline.Source{source}}, relay.Config{}).Handler
		}
		var router relay.Router
		answerTo := func(key string) string {
			synctest.Wait()
			req, response := httptest.NewRequest(http.MethodGet, "/sdk/flags/a", nil), httptest.NewRecorder()
			req.Header.Set("Authorization", key)
			router.ServeHTTP(response, req)
			return http.StatusText(response.Code) + " " + response.Body.String()
		}
		assert.Regexp(t, "^Unauthorized", answerTo("p1"), "the zero value has no routes")

		production, staging := serving("production"), serving("staging")
		require.NoError(t, router.Route(production, []string{"p1", " p2\n"}))
		require.NoError(t, router.Route(staging, []string{"s1"}))
		assert.Regexp(t, "^OK .*production", answerTo("p1"))
		assert.Regexp(t, "^OK .*production", answerTo("p2"))
		assert.Regexp(t, "^OK .*staging", answerTo("s1"))
		assert.Regexp(t, "^Unauthorized", answerTo(""))

		require.ErrorContains(t, router.Route(staging, []string{"s2", "p2"}), "SDK key 2 belongs to another environment")
		require.Error(t, router.Route(staging, []string{"s2", ""}))
		require.Error(t, router.Route(staging, nil))
		require.Error(t, router.Route(nil, []string{"s2"}))
		assert.Regexp(t, "^OK .*production", answerTo("p2"))
		assert.Regexp(t, "^OK .*staging", answerTo("s1"))
		assert.Regexp(t, "^Unauthorized", answerTo("s2"))

		require.NoError(t, router.Route(production, []string{"p1"}))
		assert.Regexp(t, "^Unauthorized", answerTo("p2"))
		require.NoError(t, router.Route(staging, []string{"p2"}), "the key is free again")
		assert.Regexp(t, "^OK .*staging", answerTo("p2"))
	})
}
