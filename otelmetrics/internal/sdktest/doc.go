// Package sdktest tests otelmetrics against OpenTelemetry's SDK. It is a module of
// its own, so that otelmetrics requires only the API.
package sdktest
