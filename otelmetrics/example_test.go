package otelmetrics_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/otelmetrics"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func ExampleRegister() {
	flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{pipelinetest.NewScript("stream")}})
	if err != nil {
		log.Fatal(err)
	}
	reader := metric.NewManualReader() // a service would pass otel.GetMeterProvider()
	if _, err := otelmetrics.Register(metric.NewMeterProvider(metric.WithReader(reader)), flags); err != nil {
		log.Fatal(err)
	}

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		log.Fatal(err)
	}
	first := collected.ScopeMetrics[0].Metrics[0]
	fmt.Println(first.Name, "-", first.Description)
	// Output: flagpipe.state - Whether the pipeline is in the given state.
}
