// Package health serves a pipeline's readiness and status over HTTP, for probes
// and for people. It shows no flag contents and no secrets.
package health

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe"
)

// Readiness answers 200 once c is Ready and 503 until then, with one line that
// says why.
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
		case maxAge > 0 && status.ConfirmedAt.IsZero():
			text = "stale: no source has confirmed the data"
		case maxAge > 0 && age > maxAge:
			text = fmt.Sprintf("stale: last confirmed %v ago", age.Round(time.Second))
		default:
			code, text = http.StatusOK, "ready"
		}
		setHeaders(w, "text/plain; charset=utf-8")
		w.WriteHeader(code)
		_, _ = fmt.Fprintln(w, text) // fails only if the client has gone
	})
}

// Status answers 200, in any state, with c's status as JSON.
func Status(c *flagpipe.Composite) http.Handler {
	if c == nil {
		return http.HandlerFunc(noComposite)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		setHeaders(w, "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(reportOf(c.Status(), c.Snapshot().Len())) // fails only if the client has gone
	})
}

func noComposite(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "this handler was given a nil Composite: with ldsdk, make the client first", http.StatusInternalServerError)
}

func setHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

type report struct {
	State         flagpipe.State `json:"state"`
	Since         time.Time      `json:"since"`
	Ready         bool           `json:"ready"`
	Source        string         `json:"source"`
	Fallback      bool           `json:"fallback"`
	RecoversAt    time.Time      `json:"recoversAt,omitzero"`
	ConfirmedAt   time.Time      `json:"confirmedAt,omitzero"`
	AgeSeconds    *float64       `json:"ageSeconds,omitempty"`
	Items         int            `json:"items"`
	Error         string         `json:"error,omitempty"`
	EnvironmentID string         `json:"environmentId,omitempty"`
	Sources       []source       `json:"sources"`
	Counts        counts         `json:"counts"`
}

type source struct {
	Name     string            `json:"name"`
	Role     flagpipe.Role     `json:"role"`
	Standing flagpipe.Standing `json:"standing"`
	Error    string            `json:"error,omitempty"`
}

type counts struct {
	ChangeSets int64 `json:"changeSets"`
	Errors     int64 `json:"errors"`
	Failovers  int64 `json:"failovers"`
	Fallbacks  int64 `json:"fallbacks"`
	Recoveries int64 `json:"recoveries"`
}

func reportOf(s flagpipe.Status, items int) report {
	r := report{
		State: s.State, Since: s.Since.UTC(), Ready: s.Ready, Source: s.Source,
		Fallback: s.Fallback, RecoversAt: s.RecoversAt.UTC(), ConfirmedAt: s.ConfirmedAt.UTC(),
		Items: items, Error: textOf(s.LastError), EnvironmentID: s.EnvironmentID, Counts: counts(s.Counts),
	}
	if !s.ConfirmedAt.IsZero() {
		r.AgeSeconds = new(time.Since(s.ConfirmedAt).Round(time.Millisecond).Seconds())
	}
	for _, each := range s.Sources {
		r.Sources = append(r.Sources, source{each.Name, each.Role, each.Standing, textOf(each.LastError)})
	}
	return r
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
