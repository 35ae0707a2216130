package health

import (
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe"
)

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"clock": func(t time.Time) string { return t.Format(time.TimeOnly) },
		"stamp": func(t time.Time) string { return t.Format(time.DateTime) },
		"count": countItems,
		"tone":  toneOf,
	}).Parse(pageSource))
})

// A tone is a colour of the page's style sheet.
type tone string

const (
	good   tone = "good"
	warn   tone = "warn"
	bad    tone = "bad"
	manual tone = "manual" // an operator's doing
)

// A page is a report, and what it means.
type page struct {
	report
	Now              time.Time
	Host             string
	Headline, Advice string
	Tone             tone
	Timeline         []event
}

func writePage(w http.ResponseWriter, r report) {
	p := page{report: r, Now: time.Now().UTC(), Timeline: slices.Clone(r.History)}
	p.Host, _ = os.Hostname() // tells the pods' tabs apart, and may be empty
	slices.Reverse(p.Timeline)
	p.Tone, p.Headline, p.Advice = verdict(r)

	setHeaders(w, "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'")
	_ = pageTemplate().Execute(w, p) // fails only if the client has gone
}

func verdict(r report) (t tone, headline, advice string) {
	switch {
	case r.State == flagpipe.Valid && r.Unparsable.Count > 0:
		return warn, "Flags are current, but not all can be used", ""
	case r.State == flagpipe.Valid && r.Overrides.Count > 0:
		return good, "Flags are current, overrides aside", ""
	case r.State == flagpipe.Valid:
		return good, "Flags are current", ""
	case r.State == flagpipe.Off:
		return bad, "Flag delivery has stopped", "flagpipe tries nothing more by itself."
	case r.State == flagpipe.Initializing && r.Ready:
		return warn, "Starting, on flags that may be stale", ""
	case r.State == flagpipe.Initializing:
		return warn, "Starting", ""
	case r.Ready:
		return bad, "Flags may be stale", "The flags held are served while flagpipe keeps trying. A restart cures nothing upstream."
	default:
		return bad, "No flags to serve", "flagpipe keeps trying."
	}
}

func toneOf(e event) tone {
	switch e.Kind {
	case flagpipe.EventOverrides:
		if e.Error != "" {
			return bad
		}
		return manual
	case flagpipe.EventRefresh:
		return manual
	case flagpipe.EventReady, flagpipe.EventValid, flagpipe.EventRecovery:
		return good
	case flagpipe.EventFallback, flagpipe.EventTTL, flagpipe.EventRecoveryDeferred,
		flagpipe.EventFailover, flagpipe.EventReadyUnconfirmed, flagpipe.EventWaiting:
		return warn
	case flagpipe.EventError, flagpipe.EventRetired, flagpipe.EventExhausted:
		return bad
	default:
		return ""
	}
}

// Ago and Until give the time between t and now.
func (p page) Ago(t time.Time) string   { return roughly(p.Now.Sub(t)) }
func (p page) Until(t time.Time) string { return roughly(t.Sub(p.Now)) }

// roughly gives d in its two largest units.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%d d %d h", d/day, d%day/time.Hour)
	}
}

func countItems(n int) string {
	if n == 1 {
		return "1 item"
	}
	return fmt.Sprintf("%d items", n)
}
