package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/protocol"
	poll "github.com/flagpipe/flagpipe/transport/http"
)

func compareLoads(b *testing.B, w workload, theirs synchronizerBuilder, ours flagpipe.Config) {
	sides := comparison{}
	sides.run(b, officialSide, func(b *testing.B) {
		measure(b, func() func() { return loadOfficial(b, theirs, w).stop })
	})
	sides.run(b, "flagpipe", func(b *testing.B) {
		measure(b, func() func() { return load(b, ours, w).stop })
	})
}

func BenchmarkLoadStream(b *testing.B) {
	onEachWorkload(b, func(b *testing.B, w workload) {
		s := serve(b, w.stream())
		compareLoads(b, w, ldcomponents.StreamingDataSourceV2().BaseURI(s.url), s.streaming(b))
	})
}

func comparePolls(b *testing.B, w workload, s server) {
	compareLoads(b, w, ldcomponents.PollingDataSourceV2().BaseURI(s.url), synchronizing(b)(poll.New(poll.Config{Endpoint: s.endpoint()})))
}

func BenchmarkLoadPoll(b *testing.B) {
	onEachWorkload(b, func(b *testing.B, w workload) { comparePolls(b, w, serve(b, w.poll())) })
}

func BenchmarkLoadGzipPoll(b *testing.B) {
	onEachWorkload(b, func(b *testing.B, w workload) { comparePolls(b, w, serveGzip(b, w.poll())) })
}

// Here the official side also builds its model of every flag, which ours does not.
func BenchmarkLoadFDv1Poll(b *testing.B) {
	onEachWorkload(b, func(b *testing.B, w workload) {
		s := serve(b, w.fdv1Poll())
		compareLoads(b, w, ldcomponents.FDv1PollingDataSourceV2().BaseURI(s.url), synchronizing(b)(poll.NewFDv1(poll.Config{Endpoint: s.endpoint()})))
	})
}

// BenchmarkPollParts times the parts of an FDv2 poll apart, beside what a JSON
// library takes only to validate the same bytes.
func BenchmarkPollParts(b *testing.B) { onMainWorkload(b, timePollParts) }

func timePollParts(b *testing.B, w workload) {
	body := w.poll()
	run := func(name string, part func(b *testing.B)) {
		b.Run("part="+name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				part(b)
			}
		})
	}
	s, buffer := serve(b, body), make([]byte, len(body))
	run("read", func(b *testing.B) {
		resp, err := http.Get(s.url)
		require.NoError(b, err)
		_, err = io.ReadFull(resp.Body, buffer)
		require.NoError(b, err)
		require.NoError(b, resp.Body.Close())
	})
	run("decode", func(b *testing.B) {
		outcome, err := protocol.DecodePoll(bytes.NewReader(body))
		require.NoError(b, err)
		require.Len(b, outcome.Data.Changes, w.items)
	})
	run("jsontext", func(b *testing.B) {
		require.True(b, jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)))
	})
}

// BenchmarkLoadCache ends when the cached flags are readable, with no server to be had.
func BenchmarkLoadCache(b *testing.B) { onMainWorkload(b, loadCache) }

func loadCache(b *testing.B, w workload) {
	cfg := serve(b, w.stream()).streaming(b)
	cfg.Cache.Path = filepath.Join(b.TempDir(), "flags.cache")
	load(b, cfg, w).stop()

	cfg.Synchronizers, cfg.ReadyGrace = []pipeline.Source{pipelinetest.NewScript("silent")}, time.Nanosecond
	measure(b, func() func() { return load(b, cfg, w).stop })
}

func BenchmarkGrowth(b *testing.B) {
	for _, n := range []int{usual, large} {
		b.Run(fmt.Sprintf("flags=%d", n), func(b *testing.B) {
			w := rules.withFlags(n)
			cfg := serve(b, w.stream()).streaming(b)
			measure(b, func() func() { return load(b, cfg, w).stop })
		})
	}
}
