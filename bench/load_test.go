package bench

import (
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
	poll "github.com/flagpipe/flagpipe/transport/http"
)

func compareLoads(b *testing.B, theirs synchronizerBuilder, ours flagpipe.Config) {
	b.Run("side=official", func(b *testing.B) {
		measure(b, func() func() { return loadOfficial(b, theirs, usual).stop })
	})
	b.Run("side=flagpipe", func(b *testing.B) {
		measure(b, func() func() { return load(b, ours, usual).stop })
	})
}

func BenchmarkLoadStream(b *testing.B) {
	s := serve(b, usualStream())
	compareLoads(b, ldcomponents.StreamingDataSourceV2().BaseURI(s.url), s.streaming(b))
}

func BenchmarkLoadPoll(b *testing.B) {
	s := serve(b, usualPoll())
	compareLoads(b, ldcomponents.PollingDataSourceV2().BaseURI(s.url), synchronizing(b)(poll.New(poll.Config{Endpoint: s.endpoint()})))
}

// Here the official side also builds its model of every flag, which ours does not.
func BenchmarkLoadFDv1Poll(b *testing.B) {
	s := serve(b, usualFDv1Poll())
	compareLoads(b, ldcomponents.FDv1PollingDataSourceV2().BaseURI(s.url), synchronizing(b)(poll.NewFDv1(poll.Config{Endpoint: s.endpoint()})))
}

// BenchmarkLimit is what no client could beat on the FDv2 poll's bytes.
func BenchmarkLimit(b *testing.B) {
	body := usualPoll()
	s := serve(b, body)
	buffer := make([]byte, len(body))
	read := func(b *testing.B) {
		resp, err := http.Get(s.url)
		require.NoError(b, err)
		_, err = io.ReadFull(resp.Body, buffer)
		require.NoError(b, err)
		require.NoError(b, resp.Body.Close())
	}
	b.Run("work=read", func(b *testing.B) {
		b.SetBytes(int64(len(body)))
		for b.Loop() {
			read(b)
		}
	})
	b.Run("work=read+validate", func(b *testing.B) {
		b.SetBytes(int64(len(body)))
		for b.Loop() {
			read(b)
			require.True(b, jsontext.Value(buffer).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)))
		}
	})
}

// BenchmarkLoadCache ends when the cached flags are readable, with no server to be had.
func BenchmarkLoadCache(b *testing.B) {
	cfg := serve(b, usualStream()).streaming(b)
	cfg.Cache.Path = filepath.Join(b.TempDir(), "flags.cache")
	load(b, cfg, usual).stop()

	cfg.Synchronizers, cfg.ReadyGrace = []pipeline.Source{pipelinetest.NewScript("silent")}, time.Nanosecond
	measure(b, func() func() { return load(b, cfg, usual).stop })
}

func BenchmarkGrowth(b *testing.B) {
	for _, n := range []int{usual, large} {
		b.Run(fmt.Sprintf("flags=%d", n), func(b *testing.B) {
			cfg := serve(b, streamOf(fullTransfer(n)...)).streaming(b)
			measure(b, func() func() { return load(b, cfg, n).stop })
		})
	}
}
