// Package pipenet connects a client to a server over [net.Pipe]. A goroutine that
// waits on a pipe lets the fake time of testing/synctest advance, and one that
// waits on a socket does not.
package pipenet

import (
	"context"
	"net"
	"sync"
)

// URL is a base URL for a client that dials a [Listener]. Its port is closed, so
// any other client fails at once.
const URL = "http://127.0.0.1:1"

// A Listener accepts the connections that its own Dial method makes.
type Listener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// Listen returns a new listener.
func Listen() *Listener {
	return &Listener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Dial connects to l, whatever the address. It fits http.Transport.DialContext.
func (l *Listener) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener].
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr implements [net.Listener].
func (l *Listener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
