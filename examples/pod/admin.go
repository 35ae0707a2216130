package main

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/otelmetrics"
)

// adminHandler serves the probe, the status page and Prometheus's metrics.
func adminHandler(flags *flagpipe.Composite) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	if _, err := otelmetrics.Register(metric.NewMeterProvider(metric.WithReader(exporter)), flags); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /readyz", health.Readiness(flags, 0))
	mux.Handle("GET /flagz", health.Status(flags))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return mux, nil
}
