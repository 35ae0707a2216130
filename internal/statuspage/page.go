package statuspage

import (
	"embed"
	"fmt"
	"html/template"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
)

//go:embed *.html
var sources embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"clock":   func(t time.Time) string { return t.Format(time.TimeOnly) },
		"stamp":   func(t time.Time) string { return t.Format(time.DateTime) },
		"exact":   func(t time.Time) string { return t.Format(time.RFC3339Nano) },
		"count":   countItems,
		"tone":    toneOf,
		"segment": url.PathEscape,
	}).ParseFS(sources, "*.html"))
})

// A tone is a class in the style sheet, which sets a colour.
type tone string

const (
	good   tone = "good"
	warn   tone = "warn"
	bad    tone = "bad"
	manual tone = "manual" // caused by an operator
)

// A heading says where and when a page was made.
type heading struct {
	Now  time.Time
	Host string
}

func newHeading() heading {
	host, _ := os.Hostname() // tells the pods' tabs apart, and may be empty
	return heading{Now: time.Now().UTC(), Host: host}
}

// A page is a report, and what it means.
type page struct {
	heading
	report
	Headline, Advice string
	Tone             tone
	Timeline         []event
	SourceRows       []sourceRow
}

func pageOf(r report) page {
	p := page{heading: newHeading(), report: r, Timeline: slices.Clone(r.History)}
	slices.Reverse(p.Timeline)
	p.Tone, p.Headline, p.Advice = verdict(r)
	p.SourceRows = rowsOf(r.Sources)
	return p
}

// A sourceRow is one source in all of its roles.
type sourceRow struct {
	Name, Roles, Standing, Error string
	Tone                         tone
}

func rowsOf(sources []source) (rows []sourceRow) {
	for _, s := range sources {
		at := slices.IndexFunc(rows, func(row sourceRow) bool { return row.Name == s.Name })
		if at < 0 {
			at, rows = len(rows), append(rows, sourceRow{Name: s.Name})
		}
		row := &rows[at]
		row.Roles = strings.TrimPrefix(row.Roles+", "+string(s.Role), ", ")
		row.Standing, row.Error, row.Tone = string(s.Standing), s.Error, "" // of its last role, in which it goes on running
		if s.Standing == monitor.Retired {
			row.Tone = bad
		} else if s.Standing == monitor.Available && s.Error != "" {
			row.Standing, row.Tone = "failing", warn
		}
	}
	return rows
}

func verdict(r report) (t tone, headline, advice string) {
	switch {
	case r.Overrides.Missing && r.Relay != nil:
		return bad, "Nothing is served until the overrides are read", "Clients get 503, and keep what they have."
	case r.Overrides.Missing && r.Ready:
		return bad, "Flags are served without their overrides", "The readiness probe fails until the overrides are read."
	case r.Overrides.Incomplete && r.State == flagpipe.Valid:
		return bad, "Flags are served, and an override may be missing", "The readiness probe fails until the overrides are mended."
	case r.State == flagpipe.Valid && r.Unparsable.Count > 0:
		return warn, "Flags are current, but not all can be used", ""
	case r.State == flagpipe.Valid && r.Overrides.Count > 0:
		return good, "Flags are current, overrides aside", ""
	case r.State == flagpipe.Valid:
		return good, "Flags are current", ""
	case r.keyRefused && r.Ready:
		return bad, "The SDK key is refused, so flags may be stale", "This is no outage: correct the key."
	case r.keyRefused:
		return bad, "The SDK key is refused, and there are no flags to serve", "This is no outage: correct the key."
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
	case monitor.OverridesChanged:
		if e.Error != "" {
			return bad
		}
		return manual
	case monitor.Refreshing, monitor.HiddenChange:
		return manual
	case monitor.BecameReady, monitor.BecameValid, monitor.Recovered:
		return good
	case monitor.FellBack, monitor.TTLReplaced, monitor.RecoveryDeferred,
		monitor.FailedOver, monitor.ReadyUnconfirmed, monitor.Waiting:
		return warn
	case monitor.Failed, monitor.KeyRefused, monitor.SourceRetired, monitor.Exhausted:
		return bad
	default:
		return ""
	}
}

// Ago and Until give the time between t and now.
func (h heading) Ago(t time.Time) string   { return roughly(h.Now.Sub(t)) }
func (h heading) Until(t time.Time) string { return roughly(t.Sub(h.Now)) }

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
