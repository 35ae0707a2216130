// Command relayload measures `flagpipe serve` as a process, beside LaunchDarkly's
// Relay Proxy if ld-relay is on PATH. It reads /proc, so it needs Linux.
//
//	go run ./bench/relayload
//
// The upstream is its own, on loopback, and every URL of both relays points at
// it. A stock ld-relay listens on every interface while it runs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

// A workload is the size of the trials, and the Redis that they use, if any.
type workload struct {
	runs             int
	flags, clients   int // of the storm
	within           time.Duration
	streams, changes int // of the crowd
	redisURL         string
}

func main() {
	var w workload
	flag.IntVar(&w.runs, "runs", 5, "how many times to measure each relay")
	flag.IntVar(&w.flags, "flags", 5000, "the flags that each client of the storm loads")
	flag.IntVar(&w.clients, "clients", 200, "the clients of the storm")
	flag.DurationVar(&w.within, "within", 2*time.Second, "the time within which they connect")
	flag.IntVar(&w.streams, "streams", 5000, "the streams that stay open")
	flag.IntVar(&w.changes, "changes", 21, "the changes sent to them in each run")
	flag.StringVar(&w.redisURL, "redis", "", "have both relays write to the Redis at this `URL`, redis://host:port, under prefixes of their own")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, w, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "relayload:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, w workload, out io.Writer) error {
	if min(w.runs, w.flags, w.clients, w.streams, w.changes) < 1 {
		return errors.New("every count must be at least 1")
	}
	dir, err := os.MkdirTemp("", "relayload")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	relays, err := findRelays(ctx, dir)
	if err != nil {
		return err
	}

	results := make([][]result, len(relays))
	for range w.runs {
		for i, relay := range relays { // in turns, so that both meet the same noise
			var r result
			if err := errors.Join(r.storm(ctx, relay, w), r.crowd(ctx, relay, w)); err != nil {
				return fmt.Errorf("%s: %w", relay.name, err)
			}
			results[i] = append(results[i], r)
		}
	}
	return report(out, w, relays, results)
}

func report(out io.Writer, w workload, relays []relay, results [][]result) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	cell := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format, args...) } // Flush has the error
	cell("On /all, median (range) of %d runs", w.runs)
	if w.redisURL != "" {
		cell(", with Redis")
	}
	for _, relay := range relays {
		cell("\t%s", relay.name)
	}
	if len(relays) > 1 {
		cell("\tratio")
	}
	for _, row := range []struct {
		title, unit string
		value       func(result) float64
	}{
		{fmt.Sprintf("%d clients within %v, %d flags: CPU", w.clients, w.within, w.flags), "s", func(r result) float64 { return r.stormCPU.Seconds() }},
		{"The same: peak memory", "MB", func(r result) float64 { return float64(r.stormPeak) / 1e6 }},
		{fmt.Sprintf("%d open streams: memory for each", w.streams), "KB", func(r result) float64 { return float64(r.streamMemory) / 1e3 }},
		{"One change reaches them all", "ms", func(r result) float64 { return r.changeDelay.Seconds() * 1e3 }},
		{"The same: CPU", "ms", func(r result) float64 { return r.changeCPU.Seconds() * 1e3 }},
	} {
		cell("\n%s", row.title)
		var medians []float64
		for _, runs := range results {
			var values []float64
			for _, r := range runs {
				values = append(values, row.value(r))
			}
			medians = append(medians, median(values))
			cell("\t%.4g %s (%.4g to %.4g)", median(values), row.unit, slices.Min(values), slices.Max(values))
		}
		if len(medians) > 1 {
			cell("\t%.1f", medians[1]/medians[0])
		}
	}
	cell("\n")
	if len(relays) == 1 {
		cell("ld-relay is not on PATH, so the Relay Proxy was not measured.\n")
	}
	return table.Flush()
}

func median[T float64 | time.Duration](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
