package server

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel/attribute"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/flagpipe/flagpipe/internal/statuspage"
	"github.com/flagpipe/flagpipe/otelmetrics"
)

// environmentLabel is on every series of an environment that has a name. A plain
// "environment" would clash with a label that many Prometheus servers add themselves.
const environmentLabel = "flagpipe_environment"

type metrics struct {
	registry *prometheus.Registry
	provider *metric.MeterProvider
}

func newMetrics() (*metrics, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo(), otelprom.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	// The default limit on series would merge environments once there are several hundred.
	return &metrics{registry, metric.NewMeterProvider(metric.WithReader(exporter), metric.WithCardinalityLimit(0))}, nil
}

func (m *metrics) add(e *servedEnv) error {
	if m == nil { // no port shows them
		return nil
	}
	var attributes []attribute.KeyValue
	if e.name != "" {
		attributes = append(attributes, attribute.String(environmentLabel, e.name))
	}
	_, err := otelmetrics.Register(m.provider, e.feed.Composite, attributes...)
	return err
}

// metricsOnlyHandler is for the Relay Proxy's Prometheus port. That has never shown
// a flag's key, so the two metrics that do are left to the admin port.
func metricsOnlyHandler(metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := metrics.Gather()
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
			return family.GetName() == "flagpipe_override_active" || family.GetName() == "flagpipe_unparsable_item"
		}), err
	}), promhttp.HandlerOpts{}))
	return mux
}

type relayCollector struct {
	server *Server
	sdks   *sdkHandler
}

// Describe sends nothing, since the series come and go with the clients.
func (relayCollector) Describe(chan<- *prometheus.Desc) {}

func (c relayCollector) Collect(out chan<- prometheus.Metric) {
	process := emitter{out: out}
	for route, count := range c.sdks.unsupported {
		process.with("route", route).counter("relay_unsupported_requests_total", "Requests for a route that only the Relay Proxy has.", count.Load())
	}
	if c.server.named() { // an unknown key belongs to no environment
		process.refusals("wrong_key", c.sdks.unknownKeys.Load())
	}
	if c.server.overrides.path != "" {
		folder := cmp.Or(c.server.overrides.fault.Load(), &statuspage.Folder{})
		process.gauge("relay_overrides_ignored", "Files in the overrides folder that no environment reads.", folder.Count)
	}
	roster := c.server.roster.Load()
	for name := range roster.failed {
		process.with(environmentLabel, strings.ToValidUTF8(name, "?")).gauge("relay_environment_failing", "An environment that cannot start.", 1)
	}
	for _, e := range roster.served {
		m := process
		if e.name != "" {
			m = m.with(environmentLabel, e.name)
		}
		var unknownKeys int64
		if e.name == "" {
			unknownKeys = c.sdks.unknownKeys.Load()
		}
		collectRelay(m, e, unknownKeys)
		collectClients(m, e)
	}
}

func collectRelay(m emitter, e *servedEnv, unknownKeys int64) {
	stats := e.relay.Stats()
	var keyFileFailing int
	if e.keyFileFault() != nil {
		keyFileFailing = 1
	}
	m.gauge("relay_streams", "The streams that are open.", stats.Streams)
	m.gauge("key_file_failing", "Whether the key file cannot be used, so that the last keys stay.", keyFileFailing)
	if e.redis != nil {
		m.gauge("relay_big_segments", "Big segments, whose members flagpipe does not write to Redis.", len(e.bigSegments()))
	}
	m.counter("relay_full_transfers_total", "Times that a client was sent all of the data.", stats.FullTransfers)
	m.counter("relay_sent_bytes_total", "Bytes of polls and streams, after compression.", stats.BytesSent)
	m.counter("relay_slow_clients_total", "Clients dropped because they stopped reading.", stats.SlowClients)
	m.counter("relay_event_failures_total", "Posts of events that the upstream refused for good.", stats.EventFailures)
	m.counter("relay_events_dropped_total", "Posts of events that never got upstream, for any reason.", stats.EventsDropped)
	m.gauge("relay_event_queue_bytes", "The memory taken by posts of events that have yet to go upstream.", int(stats.EventBytesQueued))
	m.refusals("wrong_key", stats.Refusals.WrongKey+unknownKeys)
	m.refusals("wrong_filter", stats.Refusals.WrongFilter)
	m.refusals("not_ready", stats.Refusals.NotReady)
	m.refusals("cut_off", stats.Refusals.CutOff)
	m.refusals("unknown_selector", stats.Refusals.UnknownSelector)
	m.refusals("too_many_streams", stats.Refusals.TooManyStreams)
	m.refusals("draining", stats.Refusals.Draining)
}

func collectClients(m emitter, e *servedEnv) {
	report := e.clientReport()
	m.gauge("relay_refused_clients", "Clients that were refused their flags in the last 2 minutes, up to 100.", len(report.Refused))
	for _, s := range report.Streams {
		m.with("sdk", s.Name).with("sdk_version", s.Version).with("protocol", s.Protocol).with("key_id", s.KeyID).
			gauge("relay_client_streams", "The streams that are open, by what their clients call themselves, protocol and key.", s.Count)
	}
	for i, key := range report.Keys {
		ofKey := m.with("key_id", key.ID)
		ofKey.gauge("relay_key_position", "The place of an accepted key in its key file. The first goes upstream.", i+1)
		ofKey.counter("relay_key_requests_total", "Requests made with an accepted key, polls and events included.", key.Requests)
	}
}

// An emitter sends metrics that have its labels.
type emitter struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (m emitter) with(label, value string) emitter {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, m.labels)
	return emitter{m.out, labels}
}

func (m emitter) gauge(name, help string, value int) {
	m.emit(prometheus.GaugeValue, name, help, float64(value))
}

func (m emitter) counter(name, help string, value int64) {
	m.emit(prometheus.CounterValue, name, help, float64(value))
}

func (m emitter) refusals(reason string, count int64) {
	m.with("reason", reason).counter("relay_refusals_total", "Requests refused, by reason.", count)
}

func (m emitter) emit(kind prometheus.ValueType, name, help string, value float64) {
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("flagpipe_"+name, help, nil, m.labels), kind, value)
}
