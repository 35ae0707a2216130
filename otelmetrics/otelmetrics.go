// Package otelmetrics reports a pipeline's status as OpenTelemetry metrics.
//
// Every instrument is observed when metrics are collected, so they add nothing
// to the delivery of flags:
//
//	flagpipe.state             1 for the current flagpipe.state, 0 for the others
//	flagpipe.ready             1 once there is data to serve
//	flagpipe.source.active     1 for the active flagpipe.source.name, 0 for the others, backups included
//	flagpipe.fallback.active   1 during a fallback
//	flagpipe.data.age          seconds since the server confirmed the data; absent if that is unknown
//	flagpipe.data.digest       the first 48 bits of the data's digest; absent until ready
//	flagpipe.items.held        the flags, segments and other items held
//	flagpipe.items.overridden  the items that are overridden
//	flagpipe.override.active   1 for each of them, by flagpipe.item.kind and flagpipe.item.key
//	flagpipe.override.digest   equal where the same overrides are in force, and 0 where none is
//	flagpipe.override.waiting  the overrides that are not in force, since there is no data
//	flagpipe.override.failing  1 while the overrides cannot be read, or one is refused
//	flagpipe.items.unparsable  the items that the official SDK cannot parse
//	flagpipe.unparsable.item   1 for each of them, by kind and key
//	flagpipe.key.refused       1 while a new SDK key is refused, and the one before it is used
//	flagpipe.cache.failing     1 while the cache cannot be written
//	flagpipe.store.failing     1 while a persistent store cannot be written
//
// At most 10 items are named in each of the two lists.
//
// The counters are flagpipe.change_sets, flagpipe.errors, flagpipe.rejections,
// flagpipe.passed_over, flagpipe.failovers, flagpipe.fallbacks and flagpipe.recoveries.
package otelmetrics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const (
	scopeName = "github.com/flagpipe/flagpipe/otelmetrics"

	stateKey  = attribute.Key("flagpipe.state")
	sourceKey = attribute.Key("flagpipe.source.name")
	kindKey   = attribute.Key("flagpipe.item.kind")
	keyKey    = attribute.Key("flagpipe.item.key")

	// Each item that is named is one more series for every pod.
	maxNamedItems = 10
	// A float64, which is what most stores keep, holds 48 bits exactly.
	digestDigits = 12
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
		items:    b.level("flagpipe.items.held", "{item}", "The flags, segments and other items held."),
		age:      b.seconds("flagpipe.data.age", "The time since the server last confirmed the data."),
		digest:   b.identifier("flagpipe.data.digest", "The first 48 bits of the digest, which is equal where the data is."),

		overrides:        b.level("flagpipe.items.overridden", "{item}", "The items that are overridden."),
		overridden:       b.level("flagpipe.override.active", "{item}", "Whether the given item is overridden."),
		overridesFailing: b.level("flagpipe.override.failing", "{source}", "Whether the overrides cannot be read, or one is refused."),
		overridesWaiting: b.level("flagpipe.override.waiting", "{item}", "The overrides that are not in force, since there is no data."),
		overridesDigest:  b.identifier("flagpipe.override.digest", "A number that is equal where the same overrides are in force, and 0 where none is."),
		unparsables:      b.level("flagpipe.items.unparsable", "{item}", "The items that the SDK cannot parse."),
		unparsable:       b.level("flagpipe.unparsable.item", "{item}", "Whether the SDK cannot parse the given item."),

		keyRefused:   b.level("flagpipe.key.refused", "{key}", "Whether the server refuses a new SDK key, so that the one before it is used."),
		cacheFailing: b.level("flagpipe.cache.failing", "{cache}", "Whether the cache cannot be written."),
		storeFailing: b.level("flagpipe.store.failing", "{store}", "Whether a persistent store cannot be written."),

		changeSets: b.counter("flagpipe.change_sets", "{change_set}", "Change sets accepted, confirmations included."),
		errors:     b.counter("flagpipe.errors", "{error}", "Errors of sources, time-outs and rejected change sets."),
		rejections: b.counter("flagpipe.rejections", "{change_set}", "Change sets that were malformed, or that a stage rejected."),
		passedOver: b.counter("flagpipe.passed_over", "{change_set}", "Change sets that were older than the data held."),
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

	state, ready, source, fallback, digest     metric.Int64Observable
	keyRefused, cacheFailing, storeFailing     metric.Int64Observable
	overridden, overridesFailing, unparsable   metric.Int64Observable
	overridesWaiting, overridesDigest          metric.Int64Observable
	changeSets, errors, rejections, passedOver metric.Int64Observable
	failovers, fallbacks, recoveries           metric.Int64Observable
	items, overrides, unparsables              metric.Int64Observable
	age                                        metric.Float64Observable
}

func (in instruments) observe(_ context.Context, o metric.Observer) error {
	data, status := in.composite.Current()
	common := in.with()

	for _, state := range []flagpipe.State{flagpipe.Initializing, flagpipe.Valid, flagpipe.Interrupted, flagpipe.Off} {
		o.ObserveInt64(in.state, oneIf(status.State == state), in.with(stateKey.String(string(state))))
	}
	named := map[string]bool{} // a name may be in two roles, and the SDK would add the two up
	for _, source := range status.Sources {
		if !named[source.Name] {
			named[source.Name] = true
			o.ObserveInt64(in.source, oneIf(status.Source == source.Name), in.with(sourceKey.String(source.Name)))
		}
	}
	o.ObserveInt64(in.ready, oneIf(status.Ready), common)
	o.ObserveInt64(in.fallback, oneIf(status.Fallback), common)
	o.ObserveInt64(in.keyRefused, oneIf(status.KeyError != nil), common)
	o.ObserveInt64(in.cacheFailing, oneIf(status.CacheError != nil), common)
	o.ObserveInt64(in.storeFailing, oneIf(status.StoreError != nil), common)
	o.ObserveInt64(in.items, int64(data.Len()-len(status.Overrides.Waiting)), common)
	if !status.ConfirmedAt.IsZero() {
		o.ObserveFloat64(in.age, time.Since(status.ConfirmedAt).Seconds(), common)
	}
	if status.Ready {
		o.ObserveInt64(in.digest, digestOf(data), common)
	}

	in.observeItems(o, in.overrides, in.overridden, status.Overrides.Items)
	o.ObserveInt64(in.overridesDigest, oneIf(len(status.Overrides.Items) > 0)*digestOf(data.Overrides()), common)
	o.ObserveInt64(in.overridesWaiting, int64(len(status.Overrides.Waiting)), common)
	o.ObserveInt64(in.overridesFailing, oneIf(status.Overrides.LastError != nil), common)
	in.observeItems(o, in.unparsables, in.unparsable, in.composite.Unparsable())

	o.ObserveInt64(in.changeSets, status.Counts.ChangeSets, common)
	o.ObserveInt64(in.errors, status.Counts.Errors, common)
	o.ObserveInt64(in.rejections, status.Counts.Rejections, common)
	o.ObserveInt64(in.passedOver, status.Counts.PassedOver, common)
	o.ObserveInt64(in.failovers, status.Counts.Failovers, common)
	o.ObserveInt64(in.fallbacks, status.Counts.Fallbacks, common)
	o.ObserveInt64(in.recoveries, status.Counts.Recoveries, common)
	return nil
}

// digestOf is a value, and not an attribute, so that a change starts no new series.
func digestOf(items *store.Snapshot) int64 {
	digest, _ := strconv.ParseInt(items.Digest()[:digestDigits], 16, 64)
	return digest
}

// observeItems counts a sorted list, and names its first items.
func (in instruments) observeItems(o metric.Observer, count, each metric.Int64Observable, items []pipeline.ItemID) {
	o.ObserveInt64(count, int64(len(items)), in.with())
	for _, id := range items[:min(len(items), maxNamedItems)] {
		o.ObserveInt64(each, 1, in.with(kindKey.String(labelText(string(id.Kind))), keyKey.String(labelText(id.Key))))
	}
}

// labelText is short and valid UTF-8, since an exporter may drop a whole batch over one bad attribute.
func labelText(text string) string { return fmt.Sprintf("%.128s", strings.ToValidUTF8(text, "?")) }

func (in instruments) with(extra ...attribute.KeyValue) metric.ObserveOption {
	return metric.WithAttributes(slices.Concat(in.attributes, extra)...)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
