module github.com/flagpipe/flagpipe/otelmetrics

go 1.26.0

require (
	github.com/flagpipe/flagpipe v0.0.0-20270101223411-a72f43851e31
	go.opentelemetry.io/otel v1.19.0
	go.opentelemetry.io/otel/metric v1.19.0
)

require (
	github.com/cenkalti/backoff/v4 v4.3.0 // indirect
	github.com/go-json-experiment/json v1.27.0 // indirect
	github.com/go-logr/logr v1.2.4 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	github.com/hashicorp/go-retryablehttp v0.7.7 // indirect
	go.opentelemetry.io/otel/trace v1.19.0 // indirect
	golang.org/x/sync v0.8.0 // indirect
	golang.org/x/time v0.1.0 // indirect
)
