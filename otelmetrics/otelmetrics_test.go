package otelmetrics_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/otelmetrics"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// collect returns each data point as "name{attributes}", with "+" before a monotonic one.
func collect(t *testing.T, reader sdk.Reader) map[string]float64 {
	t.Helper()
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	points := map[string]float64{}
	add := func(name string, attributes attribute.Set, value float64) {
		points[name+"{"+attributes.Encoded(attribute.DefaultEncoder())+"}"] = value
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			assert.NotEmpty(t, m.Description, m.Name)
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				if data.IsMonotonic {
					m.Name = "+" + m.Name
				}
				for _, p := range data.DataPoints {
					add(m.Name, p.Attributes, float64(p.Value))
				}
			case metricdata.Gauge[float64]:
				assert.Equal(t, "s", m.Unit)
				for _, p := range data.DataPoints {
					add(m.Name, p.Attributes, p.Value)
				}
			}
		}
	}
	return points
}

func TestMetricsFollowThePipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{
			pipeline.Put(pipeline.KindFlag, "a", 1, json.RawMessage(`{}`)),
			pipeline.Put(pipeline.KindSegment, "s", 1, json.RawMessage(`{}`)),
		}}}
		failure := pipelinetest.Return(errors.New("down"))
		c, err := flagpipe.New(flagpipe.Config{
			Initializers: []pipeline.Source{pipelinetest.NewScript("poll", failure), pipelinetest.NewScript("poll", failure)},
			Synchronizers: []pipeline.Source{
				pipelinetest.NewScript("stream", pipelinetest.Return(pipeline.Terminal(errors.New("401")))),
				pipelinetest.NewScript("poll",
					pipelinetest.Send(full), pipelinetest.Send(full), pipelinetest.Send(full),
					pipelinetest.Send(pipeline.Result{Fallback: &pipeline.Directive{TTL: time.Minute}})),
			},
			FDv1:   []pipeline.Source{pipelinetest.NewScript("fdv1", pipelinetest.Send(full))},
			Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		reader := sdk.NewManualReader()
		registration, err := otelmetrics.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), c, attribute.String("env", "test"))
		require.NoError(t, err)

		before := collect(t, reader)
		assert.InDelta(t, 1, before["flagpipe.state{env=test,flagpipe.state=initializing}"], 0)
		assert.NotContains(t, before, "flagpipe.data.age{env=test}", "nothing has been confirmed")

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { assert.NoError(t, c.Run(ctx)) }()
		time.Sleep(42 * time.Second)
		assert.Equal(t, map[string]float64{
			"flagpipe.state{env=test,flagpipe.state=initializing}":         0,
			"flagpipe.state{env=test,flagpipe.state=valid}":                1,
			"flagpipe.state{env=test,flagpipe.state=interrupted}":          0,
			"flagpipe.state{env=test,flagpipe.state=off}":                  0,
			"flagpipe.source.active{env=test,flagpipe.source.name=poll}":   0,
			"flagpipe.source.active{env=test,flagpipe.source.name=stream}": 0,
			"flagpipe.source.active{env=test,flagpipe.source.name=fdv1}":   1,
			"flagpipe.ready{env=test}":                                     1,
			"flagpipe.fallback.active{env=test}":                           1,
			"flagpipe.item.count{env=test}":                                2,
			"flagpipe.data.age{env=test}":                                  42,
			"+flagpipe.change_sets{env=test}":                              4,
			"+flagpipe.errors{env=test}":                                   3,
			"+flagpipe.failovers{env=test}":                                1,
			"+flagpipe.fallbacks{env=test}":                                1,
			"+flagpipe.recoveries{env=test}":                               0,
		}, collect(t, reader))

		time.Sleep(19 * time.Second)
		after := collect(t, reader)
		assert.InDelta(t, 1, after["+flagpipe.recoveries{env=test}"], 0)
		assert.InDelta(t, 0, after["flagpipe.fallback.active{env=test}"], 0)
		assert.InDelta(t, 1, after["flagpipe.source.active{env=test,flagpipe.source.name=poll}"], 0, "one name in three slots")

		require.NoError(t, registration.Unregister())
		assert.NotContains(t, collect(t, reader), "flagpipe.data.age{env=test}")
	})
}

func TestANilCompositeIsRefused(t *testing.T) {
	_, err := otelmetrics.Register(noop.NewMeterProvider(), nil)
	require.ErrorContains(t, err, "Composite is nil")
}
