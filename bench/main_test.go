package bench

import (
	"flag"
	"fmt"
	"os"
	"testing"
)

const dumpVariable = "FLAGPIPE_BENCH_DUMP"

// workloads are those of this run. The first is the main one.
var workloads = []workload{rules, toggles}

func TestMain(m *testing.M) {
	flag.Parse()
	if path := os.Getenv(dumpVariable); path != "" {
		dump, err := readDump(path)
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s must name a file written by `flagpipe dump`: %v\n", dumpVariable, err)
			os.Exit(2)
		}
		workloads = []workload{dump}
	}
	if flag.Lookup("test.bench").Value.String() != "" {
		for _, w := range workloads {
			fmt.Printf("workload-%s: %s\n", w.name, w.describe()) // a configuration line, to benchstat
		}
	}
	os.Exit(m.Run())
}

func onEachWorkload(b *testing.B, run func(*testing.B, workload)) {
	for _, w := range workloads {
		w.run(b, run)
	}
}

func onMainWorkload(b *testing.B, run func(*testing.B, workload)) { workloads[0].run(b, run) }

// run runs a sub-benchmark that is named for w.
func (w workload) run(b *testing.B, run func(*testing.B, workload)) {
	b.Run("workload="+w.name, func(b *testing.B) { run(b, w) })
}
