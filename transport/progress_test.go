package transport_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/testkit"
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

func reporting(t *testing.T, k kind, e transport.Endpoint, report func()) pipeline.Source {
	e.SDKKey = sdkKey
	source, err := k.create(e)
	require.NoError(t, err)
	return pipeline.NewSource(k.name, func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		return source.Run(pipeline.WithProgress(ctx, report), req, out)
	})
}
