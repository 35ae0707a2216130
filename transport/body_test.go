package transport_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

func TestA200ThatIsNotFlagData(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		for _, page := range []struct{ contentType, body string }{
			{"text/html", "<html>\n<body>Please sign in</body>\n</html>\n"},
			{"application/json", `{"message":"ok"}`},
			{"text/plain", ""},
		} {
			err := k.start(t, onLoopback(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", page.contentType)
				flush(w, page.body)
			})).End()
			require.ErrorIs(t, err, pipeline.ErrInvalidData)
			require.ErrorContains(t, err, page.contentType)
		}
	})
}

func TestATransferCutShort(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		var (
			cuts = make(chan int, 1)
			body = k.body()
		)
		clean := onLoopback(t, func(w http.ResponseWriter, _ *http.Request) { flush(w, body[:<-cuts]) })
		for n := 1; n < len(body); n++ {
			cuts <- n
			err := k.start(t, clean).End()
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%q", body[:n])
			require.NotErrorIs(t, err, pipeline.ErrInvalidData)
		}

		broken := onLoopback(t, func(w http.ResponseWriter, _ *http.Request) {
			flush(w, k.head)
			panic(http.ErrAbortHandler)
		})
		require.ErrorIs(t, k.start(t, broken).End(), io.ErrUnexpectedEOF)
	})
}

func TestGzipIsReadAsItArrives(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		k.requireData(t, k.start(t, onLoopback(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "gzip", r.Header.Get("Accept-Encoding"))
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			_, _ = io.WriteString(zipped, k.body())
			if k.streams {
				_ = zipped.Flush()
				flush(w, "")
				<-r.Context().Done()
			}
			_ = zipped.Close()
		})))

		require.ErrorIs(t, k.start(t, onLoopback(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			flush(w, k.body())
		})).End(), gzip.ErrHeader)
	})
}

func TestATransferPastTheLimit(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		for _, zipped := range []bool{false, true} {
			e := onLoopback(t, func(w http.ResponseWriter, _ *http.Request) {
				to := io.Writer(w)
				if zipped {
					w.Header().Set("Content-Encoding", "gzip")
					to, _ = gzip.NewWriterLevel(w, gzip.BestSpeed)
				}
				_, err := io.WriteString(to, k.head+`{"endless":"`)
				for err == nil {
					_, err = io.WriteString(to, strings.Repeat("x", 4096))
				}
			})
			e.MaxBytes = 100_000
			err := k.start(t, e).End()
			require.ErrorIs(t, err, pipeline.ErrInvalidData)
			require.ErrorContains(t, err, "limit of 100000 bytes")
		}

		exact := onLoopback(t, k.ServeHTTP)
		exact.MaxBytes = int64(len(k.body()))
		k.requireData(t, k.start(t, exact))

		deep := onLoopback(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprint(w, k.head, `{"deep":`, strings.Repeat("[", 20_000), strings.Repeat("]", 20_000), "}", k.tail)
		})
		require.ErrorContains(t, k.start(t, deep).End(), "limit of 10000 levels")
	})
}
