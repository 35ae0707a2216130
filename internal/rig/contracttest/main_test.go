package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/flagtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The harness is not in this repository, so this keeps the service working between its runs.
func TestAClientsLife(t *testing.T) {
	service := newService(func() {})
	server, err := flagtest.NewServer("key")
	require.NoError(t, err)
	defer server.Close()
	server.SetFlag("a", []byte("7"))
	server.Override(flagtest.Override{Status: 500, Header: flagtest.DirectiveHeader("")}, flagtest.Stream)

	call := func(method, path, body string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		service.ServeHTTP(response, httptest.NewRequest(method, path, strings.NewReader(body)))
		return response
	}
	assert.Contains(t, call(http.MethodGet, "/", "").Body.String(), "fdv1-fallback")

	created := call(http.MethodPost, "/", fmt.Sprintf(`{"configuration":{"credential":"key","startWaitTimeMs":60000,
		"dataSystem":{"synchronizers":[{"streaming":{"baseUri":%q}}],"fdv1Fallback":{"baseUri":%[1]q}}}}`, server.URL()))
	require.Equal(t, http.StatusCreated, created.Code, created.Body.String())
	client := created.Header().Get("Location")

	assert.JSONEq(t, `{"value":7,"variationIndex":0,"reason":{"kind":"FALLTHROUGH"}}`, call(http.MethodPost, client,
		`{"command":"evaluate","evaluate":{"flagKey":"a","context":{"key":"u"},"valueType":"int","detail":true}}`).Body.String())
	assert.Contains(t, call(http.MethodPost, client, `{"command":"evaluateAll","evaluateAll":{"context":{"key":"u"}}}`).Body.String(), `"a":7`)
	assert.Equal(t, http.StatusNoContent, call(http.MethodDelete, client, "").Code)
	assert.Equal(t, http.StatusNotFound, call(http.MethodDelete, client, "").Code)

	noAddress := call(http.MethodPost, "/", `{"configuration":{"credential":"key","dataSystem":{"synchronizers":[{"streaming":{}}]}}}`)
	assert.Contains(t, noAddress.Body.String(), "base URL is not valid", "it never falls back on LaunchDarkly's hosts")
}
