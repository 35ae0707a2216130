package bench

import (
	"runtime"
	"slices"
	"testing"
)

const (
	officialSide   = "official"    // the SDK on FDv2
	sdkDefaultSide = "sdk-default" // the SDK with no data source configured, which streams FDv1
)

// A comparison holds the baselines' figures, so that flagpipe, which runs after
// them, can report its own as ratios. Below 1, flagpipe takes less.
type comparison map[figure]float64

type figure struct {
	side, name string
	procs      int // -cpu runs each side with several values
}

// run runs one side as a sub-benchmark, and reports its time.
func (c comparison) run(b *testing.B, side string, benchmark func(*testing.B)) {
	b.Run("side="+side, func(b *testing.B) {
		benchmark(b)
		c.report(b, side, "time", nsPerOp(b))
	})
}

// report gives no ratio to a baseline that -bench has left out.
func (c comparison) report(b *testing.B, side, name string, value float64) {
	baselines, procs := []string{officialSide, sdkDefaultSide}, runtime.GOMAXPROCS(0)
	if slices.Contains(baselines, side) {
		c[figure{side, name, procs}] = value
		return
	}
	for _, baseline := range baselines {
		if theirs, ran := c[figure{baseline, name, procs}]; ran {
			b.ReportMetric(value/theirs, name+"-vs-"+baseline)
		}
	}
}

func nsPerOp(b *testing.B) float64 { return float64(b.Elapsed()) / float64(b.N) }
