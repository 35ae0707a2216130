// Package otelmetrics reports a pipeline's status as OpenTelemetry metrics.
//
// Every instrument is observed when metrics are collected, so they add nothing
// to the delivery of flags:
//
//	flagpipe.state            1 for the current flagpipe.state, 0 for the others
//	flagpipe.ready            1 once there is data to serve
//	flagpipe.source.active    1 for the active flagpipe.source.name, 0 for the others
//	flagpipe.fallback.active  1 during a fallback
//	flagpipe.data.age         seconds since a source confirmed the data; absent if none has
//	flagpipe.item.count       the flags, segments and other items held
//
// The counters are flagpipe.change_sets, flagpipe.errors, flagpipe.failovers,
// flagpipe.fallbacks and flagpipe.recoveries.
package otelmetrics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/flagpipe/flagpipe"
)

const (
	scopeName = "github.com/flagpipe/flagpipe/otelmetrics"

	stateKey  = attribute.Key("flagpipe.state")
	sourceKey = attribute.Key("flagpipe.source.name")
)

// Register reports c's status through provider, until the registration is
// unregistered. The attributes go on every measurement; use them to tell
// pipelines apart if a process has several.
func Register(provider metric.MeterProvider, c *flagpipe.Composite, attributes ...attribute.KeyValue) (metric.Registration, error) {
	if c == nil {
		return nil, errors.New("otelmetrics: the Composite is nil: with ldsdk, make the client first")
	}
	b := builder{meter: provider.Meter(scopeName)}
	in := instruments{
		composite:  c,
		attributes: slices.Clone(attributes),

		state:    b.level("flagpipe.state", "{pipeline}", "Whether the pipeline is in the given state."),
		ready:    b.level("flagpipe.ready", "{pipeline}", "Whether the pipeline has data to serve."),
		source:   b.level("flagpipe.source.active", "{source}", "Whether the given source is the active one."),
		fallback: b.level("flagpipe.fallback.active", "{fallback}", "Whether the server has ordered a fallback to FDv1."),
		items:    b.level("flagpipe.item.count", "{item}", "The flags, segments and other items held."),
		age:      b.seconds("flagpipe.data.age", "The time since a source last confirmed the data."),

		changeSets: b.counter("flagpipe.change_sets", "{change_set}", "Change sets accepted, confirmations included."),
		errors:     b.counter("flagpipe.errors", "{error}", "Errors of sources, time-outs and rejected change sets."),
		failovers:  b.counter("flagpipe.failovers", "{failover}", "Moves to the next synchronizer."),
		fallbacks:  b.counter("flagpipe.fallbacks", "{fallback}", "Fallbacks to FDv1 begun."),
		recoveries: b.counter("flagpipe.recoveries", "{recovery}", "Fallbacks to FDv1 ended."),
	}
	if b.err != nil {
		return nil, fmt.Errorf("otelmetrics: %w", b.err)
	}
	return b.meter.RegisterCallback(in.observe, b.made...)
}

type instruments struct {
	composite  *flagpipe.Composite
	attributes []attribute.KeyValue

	state, ready, source, fallback, items                metric.Int64Observable
	changeSets, errors, failovers, fallbacks, recoveries metric.Int64Observable
	age                                                  metric.Float64Observable
}

func (in instruments) observe(_ context.Context, o metric.Observer) error {
	with := func(extra ...attribute.KeyValue) metric.ObserveOption {
		return metric.WithAttributes(slices.Concat(in.attributes, extra)...)
	}
	status, common := in.composite.Status(), with()

	for _, state := range []flagpipe.State{flagpipe.Initializing, flagpipe.Valid, flagpipe.Interrupted, flagpipe.Off} {
		o.ObserveInt64(in.state, oneIf(status.State == state), with(stateKey.String(string(state))))
	}
	named := map[string]bool{} // a name may be in two roles, and the SDK would add the two up
	for _, source := range status.Sources {
		if !named[source.Name] {
			named[source.Name] = true
			o.ObserveInt64(in.source, oneIf(status.Source == source.Name), with(sourceKey.String(source.Name)))
		}
	}
	o.ObserveInt64(in.ready, oneIf(status.Ready), common)
	o.ObserveInt64(in.fallback, oneIf(status.Fallback), common)
	o.ObserveInt64(in.items, int64(in.composite.Snapshot().Len()), common)
	if !status.ConfirmedAt.IsZero() {
		o.ObserveFloat64(in.age, time.Since(status.ConfirmedAt).Seconds(), common)
	}

	o.ObserveInt64(in.changeSets, status.Counts.ChangeSets, common)
	o.ObserveInt64(in.errors, status.Counts.Errors, common)
	o.ObserveInt64(in.failovers, status.Counts.Failovers, common)
	o.ObserveInt64(in.fallbacks, status.Counts.Fallbacks, common)
	o.ObserveInt64(in.recoveries, status.Counts.Recoveries, common)
	return nil
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// A builder makes instruments, and keeps the list of them and their errors.
type builder struct {
	meter metric.Meter
	made  []metric.Observable
	err   error
}

// level is for a value that goes up and down, and can be summed over a fleet.
func (b *builder) level(name, unit, description string) metric.Int64Observable {
	in, err := b.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	b.note(in, err)
	return in
}

func (b *builder) counter(name, unit, description string) metric.Int64Observable {
	in, err := b.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	b.note(in, err)
	return in
}

func (b *builder) seconds(name, description string) metric.Float64Observable {
	in, err := b.meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(description))
	b.note(in, err)
	return in
}

func (b *builder) note(in metric.Observable, err error) {
	b.made, b.err = append(b.made, in), errors.Join(b.err, err)
}
