package transport_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

func TestEveryByteOfAPayloadIsProgress(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		var compressed bytes.Buffer
		zipper := gzip.NewWriter(&compressed)
		_, _ = zipper.Write([]byte(k.body()))
		require.NoError(t, zipper.Close())

		for encoding, body := range map[string]string{"identity": k.body(), "gzip": compressed.String()} {
			e := inMemory(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", encoding)
				for i := range len(body) {
					flush(w, body[i:i+1])
					time.Sleep(time.Second)
				}
			})
			var mu sync.Mutex
			last, longest := time.Now(), time.Duration(0)
			note := func() {
				mu.Lock()
				defer mu.Unlock()
				last, longest = time.Now(), max(longest, time.Since(last))
			}
			a := testkit.Start(t, reporting(t, k, e, note), "")
			a.Patience = time.Hour
			k.requireData(t, a)
			note()
			a.Stop()
			assert.LessOrEqual(t, longest, 3*time.Second, "%s: only a line's end may go unreported", encoding)
			time.Sleep(time.Minute) // for the handler to end
		}
	})
}

func TestACompressedHeartbeatIsNoProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			var compressed bytes.Buffer
			for zipper := gzip.NewWriter(&compressed); r.Context().Err() == nil; time.Sleep(5 * time.Second) {
				_, _ = zipper.Write([]byte(":\n"))
				_ = zipper.Flush()
				for compressed.Len() > 0 {
					flush(w, string(compressed.Next(2)))
				}
			}
		})
		a := testkit.Start(t, reporting(t, kinds[0], e, func() { t.Error("it reported progress") }), "")
		a.Quiet(time.Minute)
		a.Stop()
		time.Sleep(time.Minute) // for the handler to end
	})
}

func reporting(t *testing.T, k kind, e transport.Endpoint, report func()) pipeline.Source {
	e.SDKKey = sdkKey
	source, err := k.create(e)
	require.NoError(t, err)
	return pipeline.NewSource(k.name, func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		return source.Run(pipeline.WithProgress(ctx, report), req, out)
	})
}
