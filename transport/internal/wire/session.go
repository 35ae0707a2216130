package wire

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

const (
	defaultHeaderTimeout = 10 * time.Second
	pingAfter            = 30 * time.Second
	pingTimeout          = 15 * time.Second
	maxRedirects         = 10
)

// A Session is the connections of one attempt. It makes one request at a time.
type Session struct {
	target        *Target
	headerTimeout time.Duration

	// Of the data held.
	heldKey, heldEnvironment string
	heldAt                   time.Time

	refusedKey string
	refusal    error // why the endpoint's key is not being used, if so

	client  *http.Client
	base    http.RoundTripper
	own     *http.Transport // base, if its connections are the session's alone
	sockets sockets         // own's

	// Of the current request.
	key       string
	directive *pipeline.Directive // from any hop or try
	elsewhere string              // the other origin that a redirect last led to
}

// Open starts the session of an attempt. It must be closed.
func (t *Target) Open(req pipeline.Request) *Session {
	s := &Session{target: t, headerTimeout: t.headerTimeout, base: t.client.Transport}
	s.heldKey, _ = t.keys.Working()
	s.heldEnvironment, s.heldAt = req.EnvironmentID, req.ConfirmedAt
	if req.StartTimeout > defaultHeaderTimeout {
		s.headerTimeout = max(s.headerTimeout, req.StartTimeout)
	}
	if s.base == nil {
		s.base = http.DefaultTransport
	}
	s.own = ownCopy(s.base, s.headerTimeout)
	if s.own != nil {
		s.base = s.own
		s.sockets.watch(s.own)
	}
	// With the session as its transport, the client has no idle connections for
	// retryablehttp to close after a failure.
	s.client = &http.Client{Transport: s, Jar: t.client.Jar, CheckRedirect: s.checkRedirect}
	return s
}

// ownCopy returns a transport with the settings of base and a pool of its own,
// or nil if that cannot be had.
func ownCopy(base http.RoundTripper, headerTimeout time.Duration) *http.Transport {
	shared, ok := base.(*http.Transport)
	if !ok {
		return nil
	}
	own := shared.Clone()
	if len(own.TLSNextProto) > 0 {
		return nil // HTTP/2 was added from outside, and a clone would share its pool
	}
	// A clone may advertise HTTP/2 without enabling it.
	if own.TLSClientConfig != nil && slices.Contains(own.TLSClientConfig.NextProtos, "h2") {
		own.ForceAttemptHTTP2 = true
	}
	// net/http lets a handshake go on after the request that began it has given up.
	if own.TLSHandshakeTimeout == 0 || base == http.DefaultTransport {
		own.TLSHandshakeTimeout = headerTimeout
	}
	own.HTTP2 = cmp.Or(own.HTTP2, &http.HTTP2Config{})
	own.HTTP2.SendPingTimeout = cmp.Or(own.HTTP2.SendPingTimeout, pingAfter)
	own.HTTP2.PingTimeout = cmp.Or(own.HTTP2.PingTimeout, pingTimeout)
	return own
}

// Reconnect has the next request open a new connection, which a balancer may send to another replica.
func (s *Session) Reconnect() {
	if s.own != nil {
		s.own.CloseIdleConnections()
	}
}

// Close closes the session's connections.
func (s *Session) Close() {
	if s.own == nil {
		return
	}
	s.own.CloseIdleConnections()
	s.sockets.close()
}

// RoundTrip sends one hop of one try. It bounds the wait for the headers, and
// notes a directive before a redirect or a retry can discard the response.
func (s *Session) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	if s.own != nil {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GotConn: func(info httptrace.GotConnInfo) { s.sockets.add(info.Conn) },
		})
	}
	req = req.WithContext(ctx)
	req.Close = s.own == nil // the only way to leave nothing open in a pool that is not ours

	timer := time.AfterFunc(s.headerTimeout, func() { cancel(Timeout("no response", s.headerTimeout)) })
	resp, err := s.base.RoundTrip(req)
	timer.Stop()
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		cancel(nil)
		return nil, err
	}
	s.directive = cmp.Or(protocol.HeaderDirective(resp.Header), s.directive)
	resp.Body = &cancelOnClose{ReadCloser: resp.Body, cancel: cancel}
	if resp.StatusCode != http.StatusOK {
		// No other body is of use, and net/http and retryablehttp would each drain
		// it with no deadline.
		_ = resp.Body.Close()
		resp.Body = http.NoBody
	}
	return resp, nil
}

// checkRedirect is stricter than net/http, which sends the key on to any port or
// subdomain, other headers anywhere, and the query in a Referer.
func (s *Session) checkRedirect(req *http.Request, via []*http.Request) error {
	req.Header.Del("Referer")
	s.elsewhere = ""
	if !s.target.trusts(req.URL) {
		s.elsewhere = origin(req.URL)
		for name := range s.target.header {
			req.Header.Del(name)
		}
		req.Header.Del("Authorization")
		req.Header.Set("User-Agent", userAgent)
	} else {
		req.Header.Set("Authorization", s.key) //nolint:gosec // the key's own origin, or its upgrade
	}
	if theirs := s.target.client.CheckRedirect; theirs != nil {
		return theirs(req, via)
	}
	if len(via) >= maxRedirects {
		return errors.New("stopped after 10 redirects")
	}
	return nil
}

// trusts reports whether u may be sent the key: it is the target's own origin, or
// its upgrade to https on any port.
func (t *Target) trusts(u *url.URL) bool {
	upgrade := t.url.Scheme == "http" && u.Scheme == "https" && strings.EqualFold(u.Hostname(), t.url.Hostname())
	return upgrade || origin(u) == origin(t.url)
}

func origin(u *url.URL) string {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}
