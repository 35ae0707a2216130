package testkit

import (
	"context"
	"net"
	"net/http"
	"sync"
	"testing"
)

// PipeURL is the base URL to use with a client from [ServeInMemory].
const PipeURL = "http://127.0.0.1:1"

// ServeInMemory serves handler over pipes, and returns a client whose every
// connection reaches it. Unlike a socket, a pipe lets synctest's time advance.
func ServeInMemory(t testing.TB, handler http.Handler) *http.Client {
	return ServeInMemoryWith(t, &http.Server{Handler: handler}, func(c net.Conn) net.Conn { return c }) //nolint:gosec // tests' own requests
}

// ServeInMemoryWith is [ServeInMemory] for a server of the test's own. The
// client speaks the server's protocols, and wrap is given its end of each pipe.
func ServeInMemoryWith(t testing.TB, server *http.Server, wrap func(net.Conn) net.Conn) *http.Client {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return &http.Client{Transport: &http.Transport{
		Protocols: server.Protocols,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			select {
			case l.conns <- far:
				return wrap(near), nil
			case <-l.closed:
				return nil, net.ErrClosed
			}
		},
	}}
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
