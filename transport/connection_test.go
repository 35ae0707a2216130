package transport_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/transport"
)

// endsAfter returns the attempt's error and how long it took.
func endsAfter(a *testkit.Attempt) (time.Duration, error) {
	began := time.Now()
	a.Patience = time.Hour
	err := a.End()
	return time.Since(began).Truncate(time.Second), err
}

func (k kind) pick(stream, poll time.Duration) time.Duration {
	if k.streams {
		return stream
	}
	return poll
}

func TestEveryWaitIsBounded(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		stalling := func(start func(http.ResponseWriter)) *testkit.Attempt {
			return k.start(t, inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				start(w)
				<-r.Context().Done()
			}))
		}
		took, err := endsAfter(stalling(func(http.ResponseWriter) {}))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, k.pick(10*time.Second, 20*time.Second), took, "for the headers, which a poll tries twice")

		took, err = endsAfter(stalling(func(w http.ResponseWriter) { flush(w, k.head) }))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, time.Minute, took, "for the body")

		took, err = endsAfter(stalling(func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusBadGateway)
			flush(w, "an error's body that never ends")
		}))
		require.ErrorContains(t, err, "HTTP 502")
		assert.Zero(t, took)
	})
}

func TestTheUsersTimeoutDoesNotApply(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		e := inMemory(t, func(w http.ResponseWriter, _ *http.Request) {
			flush(w, k.head)
			time.Sleep(20 * time.Second)
			flush(w, object+k.tail)
		})
		e.Client.Timeout = 3 * time.Second
		k.requireData(t, k.start(t, e))
		assert.Equal(t, 3*time.Second, e.Client.Timeout)
	})
}

// A lossyConn, once dead, loses what is written to it and gives no error.
type lossyConn struct {
	net.Conn
	dead *atomic.Bool
}

func (c lossyConn) Write(p []byte) (int, error) {
	if c.dead.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestPingsFindADeadHTTP2Connection(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		var dead atomic.Bool
		server := &http.Server{Protocols: &http.Protocols{}, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			flush(w, k.head)
			dead.Store(true)
			<-r.Context().Done()
		})}
		server.Protocols.SetUnencryptedHTTP2(true)
		client := testkit.ServeInMemoryWith(t, server, func(c net.Conn) net.Conn { return lossyConn{c, &dead} })
		took, err := endsAfter(k.start(t, transport.Endpoint{URL: testkit.PipeURL, Client: client}))
		require.ErrorContains(t, err, "connection lost")
		assert.Equal(t, 45*time.Second, took)
	})
}

func TestAHungHandshakeIsClosedWhileTheAttemptGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peers := make(chan net.Conn, 2)
		client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			peers <- far
			return near, nil
		}}}
		began := time.Now()
		kinds[1].start(t, transport.Endpoint{URL: "https://127.0.0.1:1", Client: client})
		_, err := io.Copy(io.Discard, <-peers)
		require.NoError(t, err)
		assert.Equal(t, 10*time.Second, time.Since(began))
	})
}

func TestADialThatOutlivesItsAttemptIsClosed(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		near, far := net.Pipe()
		slow := &http.Transport{Protocols: &http.Protocols{}, DialContext: func(context.Context, string, string) (net.Conn, error) {
			time.Sleep(time.Second)
			return near, nil
		}}
		slow.Protocols.SetUnencryptedHTTP2(true)
		a, began := k.start(t, transport.Endpoint{URL: testkit.PipeURL, Client: &http.Client{Transport: slow}}), time.Now()
		synctest.Wait()
		a.Stop()
		_, err := io.Copy(io.Discard, far)
		require.NoError(t, err)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

type wrapped struct{ http.RoundTripper }

func TestNoConnectionOutlivesItsAttempt(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		for _, test := range []struct{ http2, wrapped bool }{{}, {http2: true}, {wrapped: true}, {true, true}} {
			var open, protocol atomic.Int32
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				protocol.Store(int32(r.ProtoMajor))
				k.ServeHTTP(w, r)
			}))
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
			}
			server.EnableHTTP2 = test.http2
			server.StartTLS()
			client := *server.Client()
			if test.wrapped {
				client.Transport = wrapped{client.Transport}
			}
			for range 3 {
				a := k.start(t, transport.Endpoint{URL: server.URL, Client: &client})
				k.requireData(t, a)
				a.Stop()
				testkit.Await(t, fmt.Sprintf("the connection to close, with %+v", test), func() bool { return open.Load() == 0 })
			}
			assert.Equal(t, test.http2, protocol.Load() == 2)
			server.Close()
		}
	})
}

func TestASharedTransportKeepsItsOwnConnections(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		client := inMemory(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }).Client
		get := func() (reused bool) {
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused = c.Reused }})
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, testkit.PipeURL, nil)
			require.NoError(t, err)
			resp, err := client.Do(req)
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			return reused
		}
		get()
		require.Error(t, k.start(t, transport.Endpoint{URL: testkit.PipeURL, Client: client}).End())
		assert.True(t, get())
	})
}
