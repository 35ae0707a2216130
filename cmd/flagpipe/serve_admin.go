package main

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/otelmetrics"
	"github.com/flagpipe/flagpipe/relay"
)

// adminHandler's readiness fails for good once ctx has ended.
func adminHandler(ctx context.Context, f *feed, r *relay.Handler) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo(), otelprom.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	if _, err := otelmetrics.Register(metric.NewMeterProvider(metric.WithReader(exporter)), f.composite); err != nil {
		return nil, err
	}
	registry.MustRegister(relayCollector(r, f.keys), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /flagz", health.Status(f.composite))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, req *http.Request) {
		switch {
		case ctx.Err() != nil:
			http.Error(w, "not ready: draining", http.StatusServiceUnavailable)
		case !r.Stats().Ready:
			http.Error(w, "not ready: "+string(f.composite.Status().State), http.StatusServiceUnavailable)
		default:
			health.Readiness(f.composite, 0).ServeHTTP(w, req)
		}
	})
	return mux, nil
}

func relayCollector(r *relay.Handler, keys *keyring) prometheus.CollectorFunc {
	return func(out chan<- prometheus.Metric) {
		emit := func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("flagpipe_"+name, help, nil, labels), kind, float64(value))
		}
		const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
		stats := r.Stats()
		var keyFileFailing int64
		if keys.fault() != nil {
			keyFileFailing = 1
		}
		emit(gauge, "relay_streams", "The streams that are open.", int64(stats.Streams), nil)
		emit(gauge, "key_file_failing", "Whether the key file cannot be used, so that the last keys stay.", keyFileFailing, nil)
		emit(counter, "relay_full_transfers_total", "Times that a client was sent all of the data.", stats.FullTransfers, nil)
		emit(counter, "relay_sent_bytes_total", "Bytes of polls and streams, after compression.", stats.BytesSent, nil)
		emit(counter, "relay_slow_clients_total", "Clients dropped because they stopped reading.", stats.SlowClients, nil)
		emit(counter, "relay_event_failures_total", "Posts of events that the upstream did not accept.", stats.EventFailures, nil)
		for reason, count := range map[string]int64{
			"wrong_key":        stats.Refusals.WrongKey,
			"not_ready":        stats.Refusals.NotReady,
			"unknown_selector": stats.Refusals.UnknownSelector,
			"too_many_streams": stats.Refusals.TooManyStreams,
			"draining":         stats.Refusals.Draining,
		} {
			emit(counter, "relay_refusals_total", "Requests refused, by reason.", count, prometheus.Labels{"reason": reason})
		}
	}
}
