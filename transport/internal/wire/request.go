package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

const (
	quickRetry    = 100 * time.Millisecond // and up to as much again
	maxRetryAfter = 5 * time.Minute

	// DirectiveWait is how long a header's directive waits for the data beside it.
	DirectiveWait = 5 * time.Second
)

// A Request is what differs from one GET to the next.
type Request struct {
	Accept string
	Basis  string
	ETag   string
	Retry  bool // once, quickly, after a network error or a gateway's error
}

// A Response is a 200 or a 304, or what could be learnt from a failure.
type Response struct {
	Header        http.Header
	Body          io.ReadCloser // as sent; see Decoded
	NotModified   bool
	Directive     *pipeline.Directive
	EnvironmentID string
}

// Get makes a request. The Response has any directive even beside an error, and
// has a Body, to be closed, only without one.
func (s *Session) Get(ctx context.Context, r Request) (Response, error) {
	s.directive, s.elsewhere = nil, ""
	req, err := s.target.newRequest(ctx, r)
	if err != nil {
		return Response{}, err
	}
	resp, err := s.do(req, r.Retry) //nolint:bodyclose // the caller closes a 200's, and RoundTrip has closed any other
	result := Response{Directive: s.directive}
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err // the URL has the query in it
		}
		return result, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusNotModified {
		return result, s.nameRedirect(statusError(resp))
	}
	result.Header, result.Body = resp.Header, resp.Body
	result.NotModified = resp.StatusCode == http.StatusNotModified
	result.EnvironmentID = resp.Header.Get("X-LD-EnvID")
	return result, nil
}

func (t *Target) newRequest(ctx context.Context, r Request) (*http.Request, error) {
	u := *t.url
	if r.Basis != "" {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&basis="+url.QueryEscape(r.Basis), "&")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), http.NoBody)
	if err != nil {
		return nil, errors.New("the URL cannot be requested")
	}
	req.Header.Set("User-Agent", userAgent)
	maps.Copy(req.Header, t.header.Clone())
	req.Header.Set("Accept", r.Accept)
	req.Header.Set("Accept-Encoding", "gzip")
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
		Backoff: func(_, _ time.Duration, _ int, _ *http.Response) time.Duration {
			return quickRetry + rand.N(quickRetry)
		},
	}
	return retrier.Do(&retryablehttp.Request{Request: req})
}

func (s *Session) worthRetrying(ctx context.Context, resp *http.Response, err error) (bool, error) {
	passing := err != nil ||
		resp.StatusCode >= http.StatusBadGateway && resp.StatusCode <= http.StatusGatewayTimeout && resp.Header.Get("Retry-After") == ""
	return passing && s.directive == nil && ctx.Err() == nil, nil
}

func statusError(resp *http.Response) error {
	err := error(&transport.StatusError{Code: resp.StatusCode})
	switch resp.StatusCode {
	case http.StatusBadRequest, http.StatusRequestTimeout, http.StatusTooManyRequests:
	default:
		if resp.StatusCode/100 == 4 {
			return pipeline.Terminal(err)
		}
	}
	return pipeline.RetryAfter(err, retryAfter(resp.Header.Get("Retry-After")))
}

// nameRedirect keeps a right key from taking the blame for a 401.
func (s *Session) nameRedirect(err error) error {
	if s.elsewhere == "" {
		return err
	}
	return fmt.Errorf("redirected to %.200q, which is not sent the key (if it should be, make it the base URL): %w", s.elsewhere, err)
}

func retryAfter(value string) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // zero if unreadable, the most if too large
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}

// NameContent adds the content type to an error about invalid data. It is often
// the only clue that a proxy or a login page answered.
func (r Response) NameContent(err error) error {
	if !errors.Is(err, pipeline.ErrInvalidData) {
		return err
	}
	return fmt.Errorf("%w (content type %.80q)", err, r.Header.Get("Content-Type"))
}

// Timeout returns the error for a wait that ran out. It is a net.Error.
func Timeout(what string, limit time.Duration) error {
	return fmt.Errorf("%s within %v: %w", what, limit, os.ErrDeadlineExceeded)
}
