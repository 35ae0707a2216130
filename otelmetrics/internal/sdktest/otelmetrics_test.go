package sdktest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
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
			case metricdata.Gauge[int64]:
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
		assert.NotContains(t, before, "flagpipe.data.digest{env=test}", "a pod that is starting does not differ from its fleet")

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { assert.NoError(t, c.Run(ctx)) }()
		time.Sleep(42 * time.Second)
		during := collect(t, reader)
		assert.Equal(t, c.Snapshot().Digest()[:12], fmt.Sprintf("%012x", int64(during["flagpipe.data.digest{env=test}"])))
		delete(during, "flagpipe.data.digest{env=test}")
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
			"flagpipe.data.age{env=test}":                                  42,
			"flagpipe.override.failing{env=test}":                          0,
			"flagpipe.override.digest{env=test}":                           0,
			"flagpipe.override.waiting{env=test}":                          0,
			"flagpipe.items.held{env=test}":                                2,
			"flagpipe.items.overridden{env=test}":                          0,
			"flagpipe.items.unparsable{env=test}":                          0,
			"flagpipe.key.refused{env=test}":                               0,
			"flagpipe.cache.failing{env=test}":                             0,
			"flagpipe.store.failing{env=test}":                             0,
			"+flagpipe.rejections{env=test}":                               0,
			"+flagpipe.passed_over{env=test}":                              0,
			"+flagpipe.change_sets{env=test}":                              4,
			"+flagpipe.errors{env=test}":                                   3,
			"+flagpipe.failovers{env=test}":                                1,
			"+flagpipe.fallbacks{env=test}":                                1,
			"+flagpipe.recoveries{env=test}":                               0,
		}, during)

		time.Sleep(19 * time.Second)
		after := collect(t, reader)
		assert.InDelta(t, 1, after["+flagpipe.recoveries{env=test}"], 0)
		assert.InDelta(t, 0, after["flagpipe.fallback.active{env=test}"], 0)
		assert.InDelta(t, 1, after["flagpipe.source.active{env=test,flagpipe.source.name=poll}"], 0, "one name in three slots")

		require.NoError(t, registration.Unregister())
		assert.NotContains(t, collect(t, reader), "flagpipe.data.age{env=test}")
	})
}

func TestItemsAreNamedWithinBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := func(keys ...string) pipelinetest.Step {
			set := pipeline.ChangeSet{Intent: pipeline.Full}
			for _, key := range keys {
				set.Changes = append(set.Changes, pipeline.Put(pipeline.KindFlag, key, 1, json.RawMessage(`{}`)))
			}
			return pipelinetest.Send(pipeline.Result{Data: &set})
		}
		overrides := pipelinetest.NewScript("overrides")
		c, err := flagpipe.New(flagpipe.Config{
			Synchronizers: []pipeline.Source{pipelinetest.NewScript("stream", full("server's"))},
			Overrides:     overrides, Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		reader := sdk.NewManualReader()
		_, err = otelmetrics.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), c)
		require.NoError(t, err)
		c.ReportUnparsable(func() []pipeline.ItemID {
			return []pipeline.ItemID{{Kind: pipeline.KindSegment, Key: "\xff" + strings.Repeat("é", 1000)}}
		})
		go func() { assert.NoError(t, c.Run(t.Context())) }()
		after := func(steps ...pipelinetest.Step) map[string]float64 {
			overrides.Add(steps...)
			synctest.Wait()
			return collect(t, reader)
		}
		const digest, named = "flagpipe.data.digest{}", "flagpipe.override.active{flagpipe.item.key=%s,flagpipe.item.kind=flag}"

		plain := after(full())
		assert.InDelta(t, 1, plain["flagpipe.items.unparsable{}"], 0)
		assert.Contains(t, plain, "flagpipe.unparsable.item{flagpipe.item.key=?"+strings.Repeat("é", 127)+",flagpipe.item.kind=segment}")

		overridden := after(full(strings.Split("zyxwvutsrqponmlkjihgfedcba", "")...), pipelinetest.Send(pipeline.Result{Err: errors.New("bad file")}))
		assert.InDelta(t, 26, overridden["flagpipe.items.overridden{}"], 0)
		assert.InDelta(t, 1, overridden["flagpipe.items.unparsable{}"], 0)
		assert.InDelta(t, 1, overridden["flagpipe.override.failing{}"], 0)
		assert.Len(t, overridden, len(plain)+10)
		assert.InDelta(t, 1, overridden[fmt.Sprintf(named, "j")], 0, "every pod names the same ten")
		assert.NotEqual(t, plain[digest], overridden[digest])
		const ofOverrides = "flagpipe.override.digest{}"
		assert.NotZero(t, overridden[ofOverrides])
		assert.NotEqual(t, after(full("a"))[ofOverrides], after(full("b"))[ofOverrides])

		assert.Equal(t, plain, after(full()), "a lifted override leaves no series behind")
	})
}

func TestFaultsBesideTheState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := func(key string, age time.Duration) pipeline.Result {
			changes := []pipeline.Change{pipeline.Put(pipeline.KindFlag, key, 1, json.RawMessage(`{}`))}
			return pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: changes}, ConfirmedAt: time.Now().Add(-age)}
		}
		withFormerKey := full("a", 0)
		withFormerKey.OnApplied, withFormerKey.KeyRefused = func() {}, errors.New("401")
		stream := pipelinetest.NewScript("stream", pipelinetest.Send(withFormerKey))
		c, err := flagpipe.New(flagpipe.Config{
			Synchronizers: []pipeline.Source{stream}, Backups: []pipeline.Source{pipelinetest.NewScript("bucket", pipelinetest.Return(errors.New("down")))},
			Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		reader := sdk.NewManualReader()
		_, err = otelmetrics.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), c)
		require.NoError(t, err)
		go func() { assert.NoError(t, c.Run(t.Context())) }()
		after := func(results ...pipeline.Result) map[string]float64 {
			for _, r := range results {
				stream.Add(pipelinetest.Send(r))
			}
			time.Sleep(8 * time.Second)
			return collect(t, reader)
		}

		assert.Subset(t, after(), map[string]float64{
			"flagpipe.key.refused{}": 1, "flagpipe.store.failing{}": 0, "flagpipe.source.active{flagpipe.source.name=bucket}": 0,
		})
		c.ReportStore(t.Context(), errors.New("read-only"))
		assert.Subset(t, after(full("older", time.Hour)), map[string]float64{
			"flagpipe.store.failing{}": 1, "+flagpipe.passed_over{}": 1, "+flagpipe.rejections{}": 0,
		})
		assert.Subset(t, after(pipeline.Result{Data: &pipeline.ChangeSet{Intent: 99}}), map[string]float64{"+flagpipe.passed_over{}": 1, "+flagpipe.rejections{}": 1})
	})
}

func TestANilCompositeIsRefused(t *testing.T) {
	_, err := otelmetrics.Register(noop.NewMeterProvider(), nil)
	require.ErrorContains(t, err, "Composite is nil")
}
