package soak

import (
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type protocol string

const (
	plainHTTP1 protocol = "HTTP/1.1"
	tlsHTTP1   protocol = "HTTP/1.1 over TLS"
	tlsHTTP2   protocol = "HTTP/2 over TLS"
)

// A path is one way to the server: a TCP proxy that can be made to fail, in
// front of a listener for one protocol.
type path struct {
	protocol protocol
	url      string
	client   *http.Client
	seen     *tally

	mu           sync.Mutex
	healthy      map[*link]struct{} // a dead link is left for its client to close
	dead, buried int                // so far, and those of them that their clients have closed
	longestDead  time.Duration      // until the client closed it
}

func newPath(t *testing.T, proto protocol, s *server) *path {
	front := httptest.NewUnstartedServer(s)
	front.Config.ErrorLog = log.New(io.Discard, "", 0) // broken handshakes are the point
	front.EnableHTTP2 = proto == tlsHTTP2
	scheme := "https://"
	if proto == plainHTTP1 {
		scheme = "http://"
		front.Start()
	} else {
		front.StartTLS()
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = listener.Close()
		front.CloseClientConnections()
		front.Close()
	})

	p := &path{protocol: proto, url: scheme + listener.Addr().String(), client: front.Client(), seen: s.seen, healthy: map[*link]struct{}{}}
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go p.carry(client, front.Listener.Addr().String())
		}
	}()
	return p
}

// carry returns when the client's connection has closed.
func (p *path) carry(client *net.TCPConn, to string) {
	defer func() { _ = client.Close() }()
	upstream, err := net.Dial("tcp", to)
	if err != nil {
		return // to the client, one more fault
	}
	defer func() { _ = upstream.Close() }()
	l := &link{client: client, server: upstream, seen: p.seen}
	p.mu.Lock()
	p.healthy[l] = struct{}{}
	p.mu.Unlock()

	go l.carryResponses()
	l.carryRequests()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.healthy, l)
	if since := l.deadSince.Load(); since != nil {
		p.buried++
		p.longestDead = max(p.longestDead, time.Since(*since))
	}
}

// strike does harm to one of the healthy links, if there is any.
func (p *path) strike(harm func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.healthy) == 0 {
		return
	}
	l := slices.Collect(maps.Keys(p.healthy))[rand.N(len(p.healthy))]
	if harm(l); l.isDead() {
		delete(p.healthy, l)
		p.dead++
	}
}

func (p *path) deaths() (n, stillOpen int, longest time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dead, p.dead - p.buried, p.longestDead
}

// A link is one proxied connection.
type link struct {
	client *net.TCPConn
	server net.Conn
	seen   *tally

	stallNext, cutNext atomic.Bool
	deadSince          atomic.Pointer[time.Time]
}

func (l *link) reset() {
	_ = l.client.SetLinger(0) // so that Close sends RST
	if l.client.Close() == nil {
		l.seen.add(connectionReset, 1)
	}
}

func (l *link) stall() { l.stallNext.Store(true) }
func (l *link) cut()   { l.cutNext.Store(true) }

// die drops every byte from now on, both ways, and never tells the client.
func (l *link) die() {
	l.deadSince.Store(new(time.Now()))
	l.seen.add(pathDied, 1)
}

func (l *link) isDead() bool { return l.deadSince.Load() != nil }

func (l *link) carryRequests() {
	buf := make([]byte, 1024)
	for {
		n, err := l.client.Read(buf)
		if err != nil {
			return
		}
		if !l.isDead() {
			_, _ = l.server.Write(buf[:n]) // carryResponses sees any failure
		}
	}
}

func (l *link) carryResponses() {
	defer func() {
		if !l.isDead() {
			_ = l.client.Close()
		}
	}()
	buf := make([]byte, 4096)
	for {
		n, err := l.server.Read(buf)
		if err != nil || l.isDead() {
			return
		}
		// A stall or a cut comes in the middle of what was read.
		at, stalled, cut := n, l.stallNext.Swap(false), l.cutNext.Load()
		if stalled || cut {
			at = rand.N(n)
		}
		if _, err := l.client.Write(buf[:at]); err != nil {
			return
		}
		switch {
		case cut:
			l.seen.add(connectionCut, 1)
			return
		case stalled:
			l.seen.add(connectionStalled, 1)
			time.Sleep(rand.N(2 * idleTimeout))
			_, _ = l.client.Write(buf[at:n]) // the next write sees any failure
		}
	}
}
