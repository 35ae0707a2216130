package otelmetrics

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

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

// identifier is for a number that is only to be compared.
func (b *builder) identifier(name, description string) metric.Int64Observable {
	in, err := b.meter.Int64ObservableGauge(name, metric.WithDescription(description))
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
