package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/transport"
)

const (
	// answerWithin is how long the replicas have to say what they hold.
	answerWithin = 2 * time.Second
	maxAddresses = 64 // of one name
)

// A replica is one address of a peer.
type replica struct {
	url    *url.URL
	client *http.Client
	freshness.Report
}

// survey returns the replicas that hold data, and one of the others' errors.
func (s *source) survey(ctx context.Context) (replicas []replica, failure error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	var (
		mu     sync.Mutex
		asking sync.WaitGroup
	)
	note := func(r replica, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			replicas = append(replicas, r)
		} else {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", r.url.Host, err))
		}
	}
	for _, u := range s.urls {
		asking.Go(func() {
			addresses, err := s.lookup(ctx, u.Hostname())
			if err != nil {
				note(replica{url: u}, err)
			}
			for _, address := range addresses[:min(len(addresses), maxAddresses)] {
				asking.Go(func() { note(s.ask(ctx, replica{url: u, client: s.clientFor(address)})) })
			}
		})
	}
	asking.Wait()
	return replicas, failure
}

// clientFor connects to one address, and keeps the URL's name for TLS and the Host header.
func (s *source) clientFor(address string) *http.Client {
	t := s.base.Clone()
	dial := t.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	t.Proxy, t.DisableKeepAlives = nil, true
	t.DialContext = func(ctx context.Context, network, hostPort string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(hostPort) // net/http always gives one
		return dial(ctx, network, net.JoinHostPort(address, port))
	}
	return &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// ask learns what a replica holds.
func (s *source) ask(ctx context.Context, r replica) (replica, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, r.url.JoinPath("sdk/poll").String(), http.NoBody)
	if err != nil {
		return r, err
	}
	req.Header.Set("Authorization", s.key())
	resp, err := r.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return r, redact.Reword(err, withURL.Err.Error()) // the URL may have a secret in its query
	}
	defer func() { _ = resp.Body.Close() }()
	report, fromRelay := freshness.FromHeader(resp.Header)
	switch {
	case resp.StatusCode == http.StatusServiceUnavailable && fromRelay:
		return r, errors.New("it holds none yet")
	case resp.StatusCode != http.StatusOK:
		return r, &transport.StatusError{Code: resp.StatusCode}
	case !fromRelay:
		return r, errors.New("it is not a flagpipe relay")
	}
	r.Provenance, r.VersionSum = report.AsCopy(), report.VersionSum
	return r, nil
}
