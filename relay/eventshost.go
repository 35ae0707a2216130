package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxSending bounds the connections that an events host which hangs can hold.
	maxSending = 100
	// Connections are renewed this often, in case the host's name has moved. A retry
	// renews them sooner, but no more often than a failing host can bear.
	renewEvery        = time.Minute
	renewOnRetryEvery = retryEventsAfter / 2
)

var errNoAnswer = fmt.Errorf("the upstream did not answer in %v", eventTimeout)

// An eventsHost is the server that events are forwarded to.
type eventsHost struct {
	url       *url.URL
	transport http.RoundTripper
	sending   chan struct{} // has an element for each request under way
	clockSkew atomic.Int64  // its clock minus ours, in nanoseconds

	mu        sync.Mutex
	renewedAt time.Time
}

func newEventsHost(cfg Config) (*eventsHost, error) {
	base, err := url.Parse(strings.TrimSpace(cfg.EventsURL))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" {
		return nil, errors.New("relay: the events URL is not valid: write it as https://host[:port][/path]")
	}
	host := &eventsHost{url: base, transport: cfg.EventsTransport, sending: make(chan struct{}, maxSending), renewedAt: time.Now()}
	if host.transport == nil {
		host.transport = http.DefaultTransport
		if shared, ok := host.transport.(*http.Transport); ok {
			own := shared.Clone()
			own.MaxIdleConnsPerHost = maxSending
			host.transport = own
		}
	}
	return host, nil
}

// A post is one request's events, as they go upstream.
type post struct {
	url     string
	header  http.Header
	body    []byte
	isRetry bool
}

// localHeaders are about the hop from the SDK to the relay, and are not forwarded.
var localHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Upgrade", "Expect",
	"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto",
}

// payloadID lets the host ignore the retry of a post that it did take.
const payloadID = "X-LaunchDarkly-Payload-ID"

// uuid returns a random one, as the SDKs that set a payload ID do.
func uuid() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // it never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// postOf returns the post for r, without its body.
func (host *eventsHost) postOf(r *http.Request) post {
	out := r.Clone(r.Context())
	(&httputil.ProxyRequest{In: r, Out: out}).SetURL(host.url)
	for _, name := range localHeaders {
		out.Header.Del(name)
	}
	if r.URL.Path == "/bulk" && out.Header.Get(payloadID) == "" {
		out.Header.Set(payloadID, uuid())
	}
	return post{url: out.URL.String(), header: out.Header}
}

func (p post) headSize() int {
	size := len(p.url)
	for name, values := range p.header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}

// send waits for its turn, makes one request, and returns the response's status.
// It follows no redirect, which would take the key elsewhere.
func (host *eventsHost) send(ctx context.Context, p post, sdkKey string) (code int, err error) {
	select {
	case host.sending <- struct{}{}:
		defer func() { <-host.sending }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, eventTimeout, errNoAnswer)
	defer cancel()
	var used atomic.Pointer[httptrace.GotConnInfo]
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { used.Store(&info) }})

	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(p.body))
	if err != nil {
		return 0, errors.New("the post's URL is not valid") // err would quote the URL, which may hold a secret
	}
	req.Header = p.header.Clone()
	req.Header.Set("Authorization", sdkKey)
	if host.renewalDue(p.isRetry) {
		host.closeIdleConnections()
		req.Close = true // this retires an HTTP/2 connection that is never idle
	}
	resp, err := host.transport.RoundTrip(req)
	if err != nil {
		if info := used.Load(); info != nil && errors.Is(context.Cause(ctx), errNoAnswer) {
			_ = info.Conn.Close() // HTTP/2 would go on using a connection that has died in silence
		}
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	defer func() { _ = resp.Body.Close() }()
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		host.clockSkew.Store(int64(time.Until(date)))
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // so that the connection can be used again
	return resp.StatusCode, nil
}

// renewalDue reports whether the caller is the one to renew the connections.
func (host *eventsHost) renewalDue(isRetry bool) bool {
	host.mu.Lock()
	defer host.mu.Unlock()
	age := time.Since(host.renewedAt)
	due := age >= renewEvery || isRetry && age >= renewOnRetryEvery
	if due {
		host.renewedAt = time.Now()
	}
	return due
}

func (host *eventsHost) closeIdleConnections() {
	(&http.Client{Transport: host.transport}).CloseIdleConnections()
}

// now returns the time by the host's clock, as of its latest response.
func (host *eventsHost) now() time.Time { return time.Now().Add(time.Duration(host.clockSkew.Load())) }
