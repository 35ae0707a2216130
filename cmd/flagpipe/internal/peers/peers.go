// Package peers is the backup source through which a relay's replicas heal each other.
// It asks every replica how new its data is, and downloads the newest.
package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
)

const (
	// route is the base path under which a relay serves its data without its overrides.
	route = "flagpipe/peer"
	// answerWithin is how long the replicas have to say what they hold.
	answerWithin = 2 * time.Second
	maxAddresses = 64 // of one name
)

type source struct {
	urls   []*url.URL
	key    func() string
	base   *http.Transport
	lookup func(ctx context.Context, host string) ([]string, error)
}

// New returns a source for the replicas at urls, which may include the caller. A host
// name stands for all of its addresses. The client, if any, gives the certificates. Its
// proxy is not used.
func New(urls []string, key func() string, client *http.Client) (pipeline.Source, error) {
	s := &source{key: key, base: http.DefaultTransport.(*http.Transport), lookup: net.DefaultResolver.LookupHost}
	if client != nil {
		if theirs, ok := client.Transport.(*http.Transport); ok {
			s.base = theirs
		}
	}
	for i, raw := range urls {
		if _, err := poll.New(poll.Config{Endpoint: transport.Endpoint{URL: raw, SDKKey: key()}}); err != nil {
			return nil, fmt.Errorf("peer %d: %w", i+1, err)
		}
		u, _ := url.Parse(strings.TrimSpace(raw)) // poll.New has checked it
		s.urls = append(s.urls, u.JoinPath(route))
	}
	return s, nil
}

func (s *source) Name() string { return "peers" }

func (s *source) Run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	replicas, err := s.survey(ctx)
	if len(replicas) == 0 {
		return fmt.Errorf("no peer has data: %w", err)
	}
	err = errors.New("no peer has newer data")
	for _, r := range replicas {
		if !req.ConfirmedAt.IsZero() && !r.confirmedAt.After(req.ConfirmedAt) || ctx.Err() != nil {
			break
		}
		endpoint := transport.Endpoint{URL: r.url.String(), SDKKey: s.key(), Client: r.client}
		var download pipeline.Source
		if download, err = poll.New(poll.Config{Endpoint: endpoint}); err == nil {
			err = download.Run(ctx, req, out) // if it delivers, the loop ends it
		}
	}
	return err
}

// A replica is one address of a peer.
type replica struct {
	url         *url.URL
	client      *http.Client
	confirmedAt time.Time
}

// survey returns the replicas that hold data, newest first, and one of the others' errors.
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
	slices.SortFunc(replicas, func(a, b replica) int { return b.confirmedAt.Compare(a.confirmedAt) })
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

// ask learns when the server confirmed a replica's data.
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
	r.confirmedAt = report.ConfirmedAt
	return r, nil
}
