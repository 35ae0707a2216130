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
)

const segmentKeys = 1_000_000

// segmentPut is a segment of a million keys. The key "member-N" is only in version N.
func segmentPut(version int) event {
	var keys bytes.Buffer
	for i := range segmentKeys - 1 {
		fmt.Fprintf(&keys, `"user-%010x",`, i*7919)
	}
	object := fmt.Sprintf(`{"key":"everyone","version":%d,"salt":"s","included":[%s"member-%[1]d"]}`, version, &keys)
	return event{"put-object", fmt.Sprintf(`{"version":%d,"kind":"segment","key":"everyone","object":%s}`, version, object)}
}

const inSegmentPut = `{"version":1,"kind":"flag","key":"in-segment","object":{"key":"in-segment","version":1,"on":true,"salt":"s",` +
	`"variations":[false,true],"offVariation":0,"fallthrough":{"variation":0},` +
	`"rules":[{"id":"r","variation":1,"clauses":[{"attribute":"","op":"segmentMatch","values":["everyone"]}]}]}}`

// BenchmarkClientSegmentEdit edits a segment of a million keys while a service evaluates a
// flag that uses it. Its time is from the server's write until an evaluation sees the edit,
// and stall-ns is the longest that one evaluation took, as the median of the edits.
func BenchmarkClientSegmentEdit(b *testing.B) {
	first := streamOf(slices.Insert(rules.fullTransfer(), 1, segmentPut(1), event{"put-object", inSegmentPut})...)
	sides := comparison{}
	for _, side := range clientSides {
		sides.run(b, side.name, func(b *testing.B) {
			s := serve(b, first)
			client, stop := side.start(b, s.url, flagpipe.ModeStreaming)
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
				edit := streamOf(intent("xfer-changes"), segmentPut(version), transferred(version))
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
