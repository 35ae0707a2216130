package wire

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
)

// More than one request can use. Any older connection is idle, or closed.
const maxSockets = 2 * (maxRedirects + 1)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// sockets closes what CloseIdleConnections misses: an HTTP/2 connection whose
// cancelled stream is still winding down, and one whose dial outlives its request.
type sockets struct {
	mu     sync.Mutex
	recent []net.Conn
	closed bool
}

// watch makes t's dials known to s.
func (s *sockets) watch(t *http.Transport) {
	if t.DialContext == nil && t.Dial == nil { //nolint:staticcheck // a user's old dialer must stay in force
		t.DialContext = new(net.Dialer).DialContext
	}
	t.DialContext, t.DialTLSContext = s.noting(t.DialContext), s.noting(t.DialTLSContext)
}

func (s *sockets) noting(dial dialFunc) dialFunc {
	if dial == nil {
		return nil
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err == nil {
			s.add(conn)
		}
		return conn, err
	}
}

func (s *sockets) add(conn net.Conn) {
	s.mu.Lock()
	s.recent = append(slices.Delete(s.recent, 0, max(len(s.recent)+1-maxSockets, 0)), conn)
	late := s.closed
	s.mu.Unlock()
	if late {
		_ = conn.Close()
	}
}

func (s *sockets) close() {
	s.mu.Lock()
	open := s.recent
	s.recent, s.closed = nil, true
	s.mu.Unlock()
	for _, conn := range open {
		_ = conn.Close()
	}
}
