package bench

import (
	"testing"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
)

type dataSystem = subsystems.ComponentConfigurer[subsystems.DataSystemConfiguration]

// BenchmarkClient is MakeCustomClient until it is ready, and the heap that the client then holds.
func BenchmarkClient(b *testing.B) {
	s := serve(b, usualStream())
	for _, side := range []struct {
		name   string
		system func() dataSystem
	}{
		{"official", func() dataSystem { return ldcomponents.DataSystem().WithRelayProxyEndpoints(s.url).Streaming() }},
		{"flagpipe", func() dataSystem {
			return ldsdk.DataSystem(flagpipe.Options{StreamURL: s.url, PollURL: s.url, Mode: flagpipe.ModeStreaming})
		}},
	} {
		b.Run("side="+side.name, func(b *testing.B) {
			before := liveHeap()
			stop := makeClient(b, side.system())
			held := liveHeap() - before
			stop()

			measure(b, func() func() { return makeClient(b, side.system()) })
			b.ReportMetric(held, "held-B")
		})
	}
}

func makeClient(b *testing.B, system dataSystem) (stop func()) {
	client, err := ld.MakeCustomClient(sdkKey, ld.Config{
		DataSystem: system, Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging(),
	}, patience)
	require.NoError(b, err)
	device := ldcontext.NewBuilder("d").Kind("device").SetInt("build", 9999).Build()
	value, err := client.StringVariation(flagKey(usual-1), device, "")
	require.NoError(b, err)
	require.Equal(b, `café → C:\orders`, value)
	return func() { require.NoError(b, client.Close()) }
}
