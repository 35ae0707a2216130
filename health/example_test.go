package health_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func Example() {
	flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{pipelinetest.NewScript("stream")}})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /readyz", health.Readiness(flags, 0))
	mux.Handle("GET /flagz", health.Status(flags))

	probe := httptest.NewRecorder()
	mux.ServeHTTP(probe, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	fmt.Println(probe.Code, probe.Body)
	// Output: 503 not ready: initializing
}
