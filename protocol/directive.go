package protocol

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// HeaderDirective returns the directive in a response's X-LD-FD-Fallback and
// X-LD-FD-Fallback-TTL headers, or nil if there is none.
func HeaderDirective(header http.Header) *pipeline.Directive {
	if !strings.EqualFold(strings.TrimSpace(header.Get("X-LD-FD-Fallback")), "true") {
		return nil
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(header.Get("X-LD-FD-Fallback-TTL")), 10, 64)
	if err != nil {
		return &pipeline.Directive{}
	}
	return directiveOf(float64(seconds))
}

// goodbyeDirective reads a protocolFallbackTTL, given as a JSON value.
func goodbyeDirective(value []byte) *pipeline.Directive {
	if len(value) == 0 || string(value) == "null" {
		return nil
	}
	seconds, err := strconv.ParseFloat(string(value), 64)
	if err != nil {
		return &pipeline.Directive{}
	}
	return directiveOf(seconds)
}

// directiveOf takes a number too large for a Duration as unreadable: converted,
// it could wrap round into the valid range.
func directiveOf(seconds float64) *pipeline.Directive {
	if math.Abs(seconds) >= float64(math.MaxInt64/time.Second) {
		return &pipeline.Directive{}
	}
	whole, fraction := math.Modf(seconds)
	return &pipeline.Directive{TTL: time.Duration(whole)*time.Second + time.Duration(fraction*float64(time.Second))}
}
