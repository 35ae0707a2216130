package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	quickRetry = 150 * time.Millisecond

	// DirectiveWait is how long a header's directive waits for the data beside it.
	DirectiveWait = 5 * time.Second
)

// A Request is what differs from one GET to the next.
type Request struct {
	Accept string
	FDv2   bool
	Basis  string
	ETag   string
	Retry  bool // once, quickly, after a network error or a gateway's error
}

// A Response is a 200 or a 304, or what could be learnt from a failure.
type Response struct {
	Header      http.Header
	Body        io.ReadCloser // as sent; see Decoded
	NotModified bool
	Conditional bool // the request had a selector or an ETag
	Directive   *pipeline.Directive
	Upstream    Upstream
}

// Get makes a request. The Response has any directive even beside an error, and
// has a Body, to be closed, only without one.
func (s *Session) Get(ctx context.Context, r Request) (resp Response, err error) {
	s.directive = nil
	err = s.withKey(func() (err error) {
		resp, err = s.get(ctx, r)
		return err
	})
	return resp, err
}

func (s *Session) get(ctx context.Context, r Request) (Response, error) {
	s.elsewhere = ""
	if s.key != s.heldKey { // they mean nothing to another key's environment
		r.Basis, r.ETag = "", ""
	}
	req, err := s.newRequest(ctx, r)
	if err != nil {
		return Response{}, err
	}
	resp, err := s.do(req, r.Retry) // the caller closes a 200's body, and RoundTrip has closed any other
	result := Response{Directive: s.directive}
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err // the URL has the query in it
		}
		return result, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusNotModified {
		return result, s.statusError(resp, r)
	}
	result.Header, result.Body = resp.Header, resp.Body
	result.NotModified, result.Conditional = resp.StatusCode == http.StatusNotModified, r.Basis != "" || r.ETag != ""
	result.Upstream.Environment = s.Quote(resp.Header.Get("X-LD-EnvID"))
	result.Upstream.Verified = result.Upstream.Environment != ""
	if report, ok := freshness.FromHeader(resp.Header); ok {
		s.Hear(&result.Upstream, report)
	}
	if named := result.Upstream.Environment; s.key != s.heldKey && named != "" && s.heldEnvironment != "" && named != s.heldEnvironment {
		_ = resp.Body.Close()
		s.directive = nil // it was meant for the other environment
		return Response{}, fmt.Errorf("%w: the key is that of environment %q, and not of %q", pipeline.ErrOtherEnvironment, named, s.heldEnvironment)
	}
	return result, nil
}

func (s *Session) newRequest(ctx context.Context, r Request) (*http.Request, error) {
	u := *s.target.url
	if r.Basis != "" {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&basis="+url.QueryEscape(r.Basis), "&")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), http.NoBody)
	if err != nil {
		return nil, errors.New("the URL cannot be requested")
	}
	req.Header.Set("User-Agent", userAgent)
	maps.Copy(req.Header, s.target.header.Clone())
	req.Header.Set("Authorization", s.key)
	req.Header.Set("Accept", r.Accept)
	req.Header.Set("Accept-Encoding", "gzip")
	// This tells a relay that the client cannot be rolled back.
	freshness.Report{Provenance: pipeline.Provenance{ConfirmedAt: s.heldAt}}.SetHeader(req.Header)
	if r.ETag != "" {
		req.Header.Set("If-None-Match", r.ETag)
	}
	return req, nil
}

func (s *Session) do(req *http.Request, retry bool) (*http.Response, error) {
	if !retry {
		return s.client.Do(req)
	}
	retrier := &retryablehttp.Client{ // no Logger: it would print URLs
		HTTPClient:   s.client,
		RetryMax:     1,
		CheckRetry:   s.worthRetrying,
		ErrorHandler: retryablehttp.PassthroughErrorHandler, // keeps the last response
		Backoff:      func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return quickRetry },
	}
	return retrier.Do(&retryablehttp.Request{Request: req})
}

// worthRetrying leaves out a 503, with which a server sheds load.
func (s *Session) worthRetrying(ctx context.Context, resp *http.Response, err error) (bool, error) {
	passing := err != nil ||
		(resp.StatusCode == http.StatusBadGateway || resp.StatusCode == http.StatusGatewayTimeout) && resp.Header.Get("Retry-After") == ""
	return passing && s.directive == nil && ctx.Err() == nil, nil
}

// NameContent adds the content type to an error about invalid data. It is often
// the only clue that a proxy or a login page answered.
func (r Response) NameContent(err error) error {
	if !errors.Is(err, pipeline.ErrInvalidData) {
		return err
	}
	return fmt.Errorf("%w (content type %q)", err, r.Header.Get("Content-Type"))
}

// Timeout returns the error for a wait that ran out. It is a net.Error.
func Timeout(what string, limit time.Duration) error {
	return fmt.Errorf("%s within %v: %w", what, limit, os.ErrDeadlineExceeded)
}
