package relay_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/relay"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// unread opens a request whose body nobody reads.
func (s *scripted) unread(target string) io.Reader {
	resp, err := s.client.Do(request(http.MethodGet, target, nil, "Accept-Encoding", "identity"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp.Body
}

func TestAClientThatStopsReadingIsDroppedAndDelaysNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"), flag("large", 1, strings.Repeat("x", 1<<20)))
		healthy := s.tap("/all")
		healthy.take()
		stalled := []io.Reader{s.unread("/all"), s.unread("/sdk/stream"), s.unread("/sdk/poll")}

		s.change(flag("a", 2, "y"))
		assert.Equal(t, "put a@2", healthy.summary(t))
		pass(30 * time.Second)
		assert.Equal(t, 3, s.Stats().Streams)
		pass(10 * time.Second)
		assert.Equal(t, 1, s.Stats().Streams)
		assert.EqualValues(t, 3, s.Stats().SlowClients)
		assert.Len(t, s.logs.With("client dropped"), 3)
		for _, body := range stalled {
			_, err := io.ReadAll(body)
			assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
		}
	})
}

func TestASlowLinkTakesALargeTransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("large", 1, strings.Repeat("x", 2<<20)))
		body := s.unread("/all")
		for range 16 {
			pass(10 * time.Second)
			_, err := io.CopyN(io.Discard, body, 128<<10)
			require.NoError(t, err)
		}
		assert.Zero(t, s.Stats().SlowClients)
	})
}

func TestAQuietStreamOutlivesTheServersTimeoutsOnHTTP1And2(t *testing.T) {
	for _, enable := range []func(*http.Protocols, bool){(*http.Protocols).SetHTTP1, (*http.Protocols).SetUnencryptedHTTP2} {
		for heartbeat, beats := range map[time.Duration]int{0: 40, 30 * time.Second: 20, 3 * time.Minute: 3} {
			synctest.Test(t, func(t *testing.T) {
				s := startScripted(t, relay.Config{HeartbeatInterval: heartbeat}, flag("a", 1, "x"))
				server := &http.Server{Handler: s, Protocols: &http.Protocols{}, ReadTimeout: time.Second, WriteTimeout: time.Second}
				enable(server.Protocols, true)
				s.client = testkit.ServeInMemoryWith(t, server, func(c net.Conn) net.Conn { return c })
				stream := s.tap("/all")
				pass(10 * time.Minute)
				assert.Equal(t, beats, strings.Count(stream.take(), ":flagpipe "), server.Protocols)
				s.change(flag("a", 2, "y"))
				assert.Equal(t, "put a@2", stream.summary(t), server.Protocols)
			})
		}
	}
}

func TestStreamsPastTheLimitAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{MaxStreams: 2}, flag("a", 1, "x"))
		first, _ := s.tap("/all"), s.tap("/sdk/stream")
		third := s.tap("/all")
		assert.Equal(t, http.StatusServiceUnavailable, third.status)
		assert.Equal(t, "1", third.header.Get("Retry-After"))
		assert.Equal(t, http.StatusOK, s.get("/sdk/poll").Code)
		assert.Equal(t, relay.Refusals{TooManyStreams: 1}, s.Stats().Refusals)

		first.close()
		assert.Equal(t, http.StatusOK, s.tap("/all").status)
	})
}

func TestStatsCountWhatWasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		stream := s.tap("/all")
		s.change(flag("a", 2, "y"))
		s.change(flag("a", 2, "z"))
		sent := s.get("/sdk/poll", "Accept-Encoding", "gzip").Body.Len() + s.get("/sdk/flags/a").Body.Len() + len(stream.take())
		assert.Equal(t, relay.Stats{Ready: true, Streams: 1, FullTransfers: 3, BytesSent: int64(sent)}, s.Stats())
	})
}

func TestDrainEndsTheStreamsEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		var streams []*tap
		for range 9 {
			streams = append(streams, s.tap("/all"))
		}
		began, took := time.Now(), make(chan time.Duration, 1)
		go func() {
			s.Drain(t.Context(), 10*time.Second)
			took <- time.Since(began)
		}()
		synctest.Wait()
		assert.False(t, s.Stats().Ready)
		assert.Equal(t, http.StatusServiceUnavailable, s.tap("/sdk/stream").status)
		assert.Equal(t, http.StatusOK, s.get("/sdk/poll").Code)

		for open := 9; open > 0; open-- {
			s.change(flag("a", 20-open, "y"))
			served := 0
			for _, stream := range streams {
				served += strings.Count(stream.take(), "event: patch")
			}
			assert.Equal(t, open, served)
			pass(time.Second)
		}
		assert.Zero(t, s.Stats().Streams)
		assert.Equal(t, 10*time.Second, <-took)
	})
}

func TestADrainThatIsCutShortEndsTheRestAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		stream, began := s.tap("/all"), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s.Drain(ctx, time.Hour)
		synctest.Wait()
		assert.True(t, stream.hasEnded())
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestTheEndOfRunEndsTheStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		stream := s.tap("/sdk/stream")
		require.EqualError(t, s.Run(t.Context()), "relay: Run was already called")
		s.stop()
		synctest.Wait()
		assert.True(t, stream.hasEnded())
		assert.Equal(t, "503", s.poll(""))
	})
}
