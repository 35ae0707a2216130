package testkit

import (
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/flagpipe/flagpipe/internal/pipenet"
)

// PipeURL is the base URL to use with a client from [ServeInMemory].
const PipeURL = pipenet.URL

// ServeInMemory serves handler over pipes, and returns a client whose every
// connection reaches it. Unlike a socket, a pipe lets synctest's time advance.
func ServeInMemory(t testing.TB, handler http.Handler) *http.Client {
	return ServeInMemoryWith(t, &http.Server{Handler: handler}, func(c net.Conn) net.Conn { return c }) //nolint:gosec // tests' own requests
}

// ServeInMemoryWith is [ServeInMemory] for a server of the test's own. The
// client speaks the server's protocols, and wrap is given its end of each pipe.
func ServeInMemoryWith(t testing.TB, server *http.Server, wrap func(net.Conn) net.Conn) *http.Client {
	l := pipenet.Listen()
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return &http.Client{Transport: &http.Transport{
		Protocols: server.Protocols,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := l.Dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return wrap(conn), nil
		},
	}}
}
