// Package transport holds what flagpipe's HTTP transports share: where to
// connect, the SDK key, and the error for a status code. The sources themselves are in the
// packages http, sse and file below it.
package transport

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
)

// An Endpoint is a flag delivery server and how to reach it. Printed or logged,
// it shows no secret.
type Endpoint struct {
	// URL is the base URL, http or https. It may have a path and a query.
	URL string
	// SDKKey is sent as the Authorization header. Space around it is trimmed.
	SDKKey string
	// Keyring, if set, gives the key in place of SDKKey. It is for a key that may change.
	Keyring *Keyring `json:"-"`
	// Header is sent with every request. Like the key, it does not follow a redirect
	// to another scheme, host or port, except from http to https on the same host name.
	Header http.Header
	// Client supplies a proxy, certificates or a RoundTripper. It is not changed,
	// and its Timeout, which would cut a healthy stream, is ignored. An
	// [http.Transport] is cloned, so that a source closes only its own
	// connections. Through any other RoundTripper, connections are not reused.
	Client *http.Client
	// MaxBytes limits one transfer, after decompression. Default 256 MiB.
	// An FDv1 entry counts as at least 128 bytes.
	MaxBytes int64
	// HeaderTimeout is the wait to connect and get a response's headers. Default 10s.
	// If the loop's StartTimeout is raised above both, that is the wait.
	HeaderTimeout time.Duration
}

// Format implements [fmt.Formatter], leaving out the secrets.
func (e Endpoint) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{URL:%s SDKKey:%s Header:%s MaxBytes:%d}",
		redact.URL(e.URL), redact.Key(e.SDKKey), redact.Header(e.Header), e.MaxBytes)
}

// LogValue implements [slog.LogValuer], leaving out the secrets.
func (e Endpoint) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(e)) }

// A StatusError is a response that is not a success. Sources wrap a
// *StatusError, for [errors.As] to find.
type StatusError struct{ Code int }

// Error names the status and what to check.
func (e *StatusError) Error() string {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code)))
	switch {
	case e.Code == http.StatusUnauthorized:
		return status + ": check the SDK key"
	case e.Code == http.StatusForbidden:
		return status + ": check the SDK key, and any proxy on the way"
	case e.Code == http.StatusNotFound:
		return status + ": check the base URL"
	case e.Code == http.StatusTooManyRequests:
		return status + ": check how many clients connect, and how often"
	case e.Code >= http.StatusInternalServerError:
		return status + ": check the health of the server, and of any proxy on the way"
	default:
		return status + ": check the base URL, and any proxy on the way"
	}
}

// Unwrap says the same in the terms of package pipeline.
func (e *StatusError) Unwrap() error {
	switch {
	case e.Code == http.StatusNotFound:
		return pipeline.ErrNotFound
	case e.Code >= http.StatusInternalServerError:
		return pipeline.ErrServerFault
	default:
		return pipeline.ErrRefused
	}
}
