package sse_test

import (
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
	"github.com/flagpipe/flagpipe/transport/sse"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	intent    = "event: server-intent\ndata: {\"payloads\":[{\"intentCode\":\"xfer-full\"}]}\n\n"
	put       = "event: put-object\ndata: {\"kind\":\"flag\",\"key\":\"a\",\"version\":1,\"object\":{}}\n\n"
	done      = "event: payload-transferred\ndata: {\"state\":\"s1\",\"version\":1}\n\n"
	heartbeat = "event: heart-beat\ndata: {}\n\n"
	comment   = ":\n"
	failure   = "event: error\ndata: {\"reason\":\"oops\\u001b[2J\"}\n\n"
	goodbye   = "event: goodbye\ndata: {\"reason\":\"deploying\"}\n\n"
)

// A stream is an attempt, and the server's side of it.
type stream struct {
	*testkit.Attempt
	t    *testing.T
	text chan string
}

type setup struct {
	sse.Config
	header http.Header
	fdv1   bool
}

func story(t *testing.T, name string, with setup, test func(*testing.T, stream)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			text := make(chan string, 1000)
			with.Endpoint.URL, with.Endpoint.SDKKey = testkit.PipeURL, "key"
			with.Endpoint.Client = testkit.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				maps.Copy(w.Header(), with.header)
				for next, open := "", true; open; {
					_, _ = io.WriteString(w, next)
					_ = http.NewResponseController(w).Flush()
					select {
					case next, open = <-text:
					case <-r.Context().Done():
						return
					}
				}
			}))
			create := sse.New
			if with.fdv1 {
				create = sse.NewFDv1
			}
			source, err := create(with.Config)
			require.NoError(t, err)
			test(t, stream{testkit.Start(t, source, ""), t, text})
		})
	})
}

func (s stream) write(text string) stream {
	s.text <- text
	return s
}

func (s stream) gives(want string) stream {
	s.t.Helper()
	require.Equal(s.t, want, testkit.Describe(s.Next().Data))
	return s
}

func (s stream) close() stream {
	close(s.text)
	return s
}

func TestEnds(t *testing.T) {
	story(t, "a clean end between transfers is orderly", setup{}, func(t *testing.T, s stream) {
		require.NoError(t, s.write(intent+done+put+done).gives("full @s1").gives("partial @s1 flag/a:1={}").close().End())
	})
	story(t, "so is a goodbye, which drops pending changes", setup{}, func(t *testing.T, s stream) {
		require.NoError(t, s.write(intent+done+put+goodbye+done).gives("full @s1").End())
		assert.Empty(t, s.Logs.Warnings())
	})
	story(t, "a goodbye before any data gives its reason", setup{}, func(t *testing.T, s stream) {
		require.ErrorContains(t, s.write(goodbye).End(), `"deploying"`)
	})
	story(t, "an end before any data is a network fault", setup{}, func(t *testing.T, s stream) {
		require.ErrorIs(t, s.write(comment).close().End(), io.ErrUnexpectedEOF)
	})
	for name, rest := range map[string]string{"a transfer": put, "an event": put + strings.TrimSuffix(done, "\n"), "a line": "ev"} {
		story(t, "so is an end inside "+name, setup{}, func(t *testing.T, s stream) {
			require.ErrorIs(t, s.write(intent+done+rest).gives("full @s1").close().End(), io.ErrUnexpectedEOF)
		})
	}
	story(t, "a malformed change is not skipped", setup{}, func(t *testing.T, s stream) {
		require.ErrorIs(t, s.write(intent+"event: put-object\ndata: {\n\n"+done).End(), pipeline.ErrInvalidData)
	})
	story(t, "a server's error is logged once, as text, and the stream stays", setup{}, func(t *testing.T, s stream) {
		s.write(intent + put + failure + failure + done).gives("full @s1")
		require.Len(t, s.Logs.Warnings(), 1)
		assert.Contains(t, s.Logs.Warnings()[0], `oops\x1b[2J`)
	})
}

func TestHeartbeats(t *testing.T) {
	for name, beat := range map[string]string{"an event": heartbeat, "a comment": comment} {
		story(t, name+" confirms, once it has delivered, between transfers, once a minute", setup{}, func(_ *testing.T, s stream) {
			s.write(beat).Quiet(time.Minute)
			s.write(intent + done).gives("full @s1").Quiet(time.Minute)
			s.write(beat).gives("none").Quiet(time.Minute - 1)
			s.write(beat).Quiet(1)
			s.write(beat).gives("none").Quiet(time.Minute)
			s.write(put + beat + done).gives("partial @s1 flag/a:1={}")
		})
	}
	story(t, "on FDv1 too", setup{fdv1: true}, func(_ *testing.T, s stream) {
		s.write("event: put\ndata: {\"data\":{\"flags\":{}}}\n\n").gives("full").Quiet(3 * time.Minute)
		s.write(comment).gives("none")
	})
}

func TestIdleTimeout(t *testing.T) {
	impatient := setup{Config: sse.Config{IdleTimeout: 10 * time.Second}}
	story(t, "any byte resets it", impatient, func(t *testing.T, s stream) {
		for _, b := range intent[:60] {
			s.write(string(b)).Quiet(9 * time.Second)
		}
		began := time.Now()
		require.ErrorIs(t, s.End(), os.ErrDeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(began))
	})
	story(t, "a slow loop is not a silent server", impatient, func(_ *testing.T, s stream) {
		s.write(intent + done)
		time.Sleep(time.Hour)
		s.gives("full @s1").write(done).gives("partial @s1")
	})
}

func TestDirective(t *testing.T) {
	ordered, want := setup{header: flagtest.DirectiveHeader("500")}, &pipeline.Directive{TTL: 500 * time.Second}
	story(t, "a header's travels with the first change set, and only that", ordered, func(t *testing.T, s stream) {
		s.write(intent).Quiet(5*time.Second - 1)
		r := s.write(done).Next()
		assert.Equal(t, want, r.Fallback)
		assert.Equal(t, "full @s1", testkit.Describe(r.Data))
		s.Quiet(time.Minute)
		assert.Nil(t, s.write(done).Next().Fallback)
	})
	story(t, "after 5s it goes alone", ordered, func(t *testing.T, s stream) {
		began := time.Now()
		assert.Equal(t, pipeline.Result{Fallback: want}, s.write(intent).Next())
		assert.Equal(t, 5*time.Second, time.Since(began))
		assert.Nil(t, s.write(done).Next().Fallback)
	})
	story(t, "or when the stream ends", ordered, func(t *testing.T, s stream) {
		assert.Equal(t, pipeline.Result{Fallback: want}, s.close().Next())
		require.NoError(t, s.End())
	})
	const byGoodbye = "event: goodbye\ndata: {\"protocolFallbackTTL\":7}\n\n"
	for name, with := range map[string]setup{"is one by itself": {}, "wins over the header's": ordered} {
		story(t, "a goodbye's "+name, with, func(t *testing.T, s stream) {
			assert.Equal(t, pipeline.Result{Fallback: &pipeline.Directive{TTL: 7 * time.Second}}, s.write(intent+put+byGoodbye).Next())
			require.NoError(t, s.End())
		})
	}
}

func TestTheLimitIsForOneTransfer(t *testing.T) {
	small := setup{Config: sse.Config{Endpoint: transport.Endpoint{MaxBytes: 1000}}}
	story(t, "not for a stream's life", small, func(_ *testing.T, s stream) {
		s.write(intent + done).gives("full @s1")
		for range 100 {
			s.write(put + failure + put + done).gives("partial @s1 flag/a:1={}")
		}
	})
	story(t, "however small its events", small, func(t *testing.T, s stream) {
		require.ErrorContains(t, s.write(intent+strings.Repeat(put, 30)).End(), "limit of 1000 bytes")
	})
	story(t, "or its lines", small, func(t *testing.T, s stream) {
		require.ErrorContains(t, s.write(strings.Repeat("data: x\n", 600)).End(), "limit of 1000 bytes")
	})
}

func TestFraming(t *testing.T) {
	const text = "\uFEFFevent:server-intent\n: a comment\nid: 1\nretry: 5\ndata:{\"payloads\":\ndata\ndata:  [{\"intentCode\":\"xfer-full\"}]}\nother: x\n\n\n" +
		"event: goodbye\n\ndata: unnamed\n\n" + put + done
	for name, ending := range map[string]string{"LF": "\n", "CR": "\r", "CRLF": "\r\n"} {
		story(t, name+", a byte at a time", setup{}, func(_ *testing.T, s stream) {
			for _, b := range []byte(strings.ReplaceAll(text, "\n", ending)) {
				s.write(string([]byte{b}))
			}
			s.gives("full @s1 flag/a:1={}")
		})
	}
}
