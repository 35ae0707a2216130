package bench

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

const segmentKeys = 1_000_000

// largeSegment has a million keys. The key "member-N" is only in version N.
func largeSegment(version int) pipeline.Item {
	var keys bytes.Buffer
	for i := range segmentKeys - 1 {
		fmt.Fprintf(&keys, `"user-%010x",`, i*7919)
	}
	object := fmt.Appendf(nil, `{"key":"everyone","version":%d,"salt":"s","included":[%s"member-%[1]d"]}`, version, &keys)
	return pipeline.Put(pipeline.KindSegment, "everyone", version, object).Item
}

const inSegment = `{"key":"in-segment","version":1,"on":true,"salt":"s",` +
	`"variations":[false,true],"offVariation":0,"fallthrough":{"variation":0},` +
	`"rules":[{"id":"r","variation":1,"clauses":[{"attribute":"","op":"segmentMatch","values":["everyone"]}]}]}`

// withLargeSegment is rules, after the segment as item 0 and a flag that uses it.
func withLargeSegment() workload {
	w := rules.withFlags(rules.items + 2)
	w.item = func(i, version int) pipeline.Item {
		switch i {
		case 0:
			return largeSegment(version)
		case 1:
			return pipeline.Put(pipeline.KindFlag, "in-segment", 1, []byte(inSegment)).Item
		default:
			return rules.item(i-2, version)
		}
	}
	return w
}

// BenchmarkClientSegmentEdit edits a segment of a million keys while a service evaluates a
// flag that uses it. Its time is from the server's write until an evaluation sees the edit,
// and stall-ns is the longest that one evaluation took, as the median of the edits.
func BenchmarkClientSegmentEdit(b *testing.B) {
	w, sides := withLargeSegment(), comparison{}
	for _, side := range clientSides {
		sides.run(b, side.name, func(b *testing.B) {
			first, change := w.stream, w.change
			if side.name == sdkDefaultSide {
				first, change = w.fdv1Stream, w.fdv1Change
			}
			s := serve(b, first())
			client, stop := side.connect(b, s.url, flagpipe.ModeStreaming)
			defer stop()
			isMember := func(member ldcontext.Context) bool {
				value, _ := client.BoolVariation("in-segment", member, false)
				return value
			}
			require.True(b, isMember(ldcontext.New("member-1")))
			time.Sleep(side.settles)

			var stalls []time.Duration
			for version := 2; b.Loop(); version++ {
				b.StopTimer()
				edit := change(0, version)
				member := ldcontext.New(fmt.Sprint("member-", version))
				runtime.GC()
				b.StartTimer()

				s.more <- edit
				var longest time.Duration
				for arrived, deadline := false, time.Now().Add(patience); !arrived; time.Sleep(100 * time.Microsecond) {
					began := time.Now()
					arrived = isMember(member)
					longest = max(longest, time.Since(began))
					require.True(b, began.Before(deadline), "the edit did not arrive")
				}
				stalls = append(stalls, longest)
			}
			slices.Sort(stalls)
			b.ReportMetric(float64(stalls[len(stalls)/2]), "stall-ns")
		})
	}
}
