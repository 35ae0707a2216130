// Package health serves a pipeline's readiness and status over HTTP, for probes
// and for people. It shows flags' keys and versions, and no SDK key. Of a flag's
// contents it shows only the values that an overridden one serves, with and without its
// override. The error for a broken file may quote a line of it. Keep the status internal.
package health

import (
	"fmt"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/statuspage"
)

// Readiness answers 200 once c is Ready and 503 until then, with one line that
// says why. It also waits for the overrides, so that a rollout stops at a mistake in their file,
// unless a good set was kept from an earlier run.
//
// If maxAge is positive it also answers 503 while no source has confirmed the
// data within that time. An outage upstream then takes every pod out of service
// at once, so set it only where stale flags are worse than no service. A quiet
// stream confirms its data every 3 minutes.
func Readiness(c *flagpipe.Composite, maxAge time.Duration) http.Handler {
	if c == nil {
		return http.HandlerFunc(noComposite)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := c.Status()
		code := http.StatusServiceUnavailable
		var text string
		switch age := time.Since(status.ConfirmedAt); {
		case !status.Ready:
			text = "not ready: " + string(status.State)
		case status.Overrides.Missing:
			text = "not ready: the overrides have not been read"
		case status.Overrides.Incomplete:
			text = "not ready: the overrides have a mistake, and no set is kept"
		case maxAge > 0 && status.ConfirmedAt.IsZero():
			text = "stale: no source has confirmed the data"
		case maxAge > 0 && age > maxAge:
			text = fmt.Sprintf("stale: last confirmed %v ago", age.Round(time.Second))
		default:
			code, text = http.StatusOK, "ready"
		}
		statuspage.WriteText(w, code, text)
	})
}

// Status answers 200, in any state, with c's status, overrides and history: as a
// page to a browser, and otherwise as JSON. With ?flag=KEY or ?segment=KEY it
// also tells of that item.
func Status(c *flagpipe.Composite) http.Handler {
	if c == nil {
		return http.HandlerFunc(noComposite)
	}
	return statuspage.Environment{Composite: c}
}

func noComposite(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "this handler was given a nil Composite: with ldsdk, make the client first", http.StatusInternalServerError)
}
