package bench

import (
	"runtime"
	"testing"
)

const officialSide = "official"

// A comparison holds the official side's figures, so that the sides that run after
// it can report theirs as a ratio. Below 1, flagpipe takes less.
type comparison map[figure]float64

type figure struct {
	name  string
	procs int // -cpu runs each side with several values
}

// run runs one side as a sub-benchmark, and reports its time-vs-official.
func (c comparison) run(b *testing.B, side string, benchmark func(*testing.B)) {
	b.Run("side="+side, func(b *testing.B) {
		benchmark(b)
		c.report(b, side, "time", nsPerOp(b))
	})
}

// report gives no ratio if -bench has left the official side out.
func (c comparison) report(b *testing.B, side, name string, value float64) {
	key := figure{name, runtime.GOMAXPROCS(0)}
	if side == officialSide {
		c[key] = value
	} else if official, ran := c[key]; ran {
		b.ReportMetric(value/official, name+"-vs-official")
	}
}

func nsPerOp(b *testing.B) float64 { return float64(b.Elapsed()) / float64(b.N) }
