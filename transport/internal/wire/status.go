package wire

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

const maxRetryAfter = 5 * time.Minute

// statusError says what a response that is not a success means for later requests.
func (s *Session) statusError(resp *http.Response, sent Request) error {
	code := resp.StatusCode
	err := error(&transport.StatusError{Code: code})
	if s.elsewhere != "" { // so that a right key is not blamed for a 401
		err = fmt.Errorf("redirected to %q, which is not sent the key (if it should be, make it the base URL): %w", s.Quote(s.elsewhere), err)
	}
	malformed := code == http.StatusBadRequest || code == http.StatusRequestURITooLong || code == http.StatusRequestHeaderFieldsTooLarge
	upstream, fromRelay := freshness.FromHeader(resp.Header)
	switch {
	case code == http.StatusServiceUnavailable && fromRelay && upstream.CutOff:
		err = fmt.Errorf("%w; the relay has no current data (see its own status), so %w", err, pipeline.ErrBehind)
	case malformed && sent.Basis != "":
		err = fmt.Errorf("%w; %w", err, pipeline.ErrSelectorRefused)
	case malformed && sent.ETag != "": // the next attempt has none
	case code == http.StatusBadRequest, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
	case code == http.StatusNotFound && sent.FDv2:
		return pipeline.Terminal(fmt.Errorf("%w; a Relay Proxy without FDv2 works in mode fdv1", err))
	case code/100 == 4:
		return pipeline.Terminal(err)
	}
	if wait := retryAfter(resp.Header.Get("Retry-After")); wait > 0 {
		return pipeline.RetryAfter(fmt.Errorf("%w; waiting at least %v, as the server asks", err, wait.Round(time.Second)), wait)
	}
	return err
}

func retryAfter(value string) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // zero if unreadable, the most if too large
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}
