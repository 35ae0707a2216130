// Package statuspage shows a pipeline's status, as a page to a browser and as JSON
// to anything else. Package health and flagpipe serve both use it.
package statuspage

import (
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/redact"
)

// An Environment serves the status of one pipeline. Only Composite is required.
type Environment struct {
	Composite *flagpipe.Composite
	// Name is set if the page is at /flagz/NAME, below an [Index].
	Name  string
	Relay func() Relay
}

func (e Environment) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	report := e.report(r.URL.Query())
	respond(w, r, report, "page.html", pageOf(report))
}

// An Index serves a summary of several environments, at /flagz.
type Index struct {
	// Served are those that run. There is at least one, and each needs a Name and a Relay.
	Served []Environment
	// Failed says why each of the others cannot start.
	Failed map[string]error
}

// A summary is one row of the index.
type summary struct {
	Name       string         `json:"name"`
	State      flagpipe.State `json:"state"`
	Ready      bool           `json:"ready"`
	AgeSeconds *float64       `json:"ageSeconds,omitempty"`
	Items      int            `json:"items"`
	Streams    int            `json:"streams"`
	Clients    Clients        `json:"clients"`
	Item       *item          `json:"item,omitempty"`
	// Notices has the heading of each box on the environment's own page.
	Notices []string `json:"notices"`
	Tone    tone     `json:"-"`
}

type indexReport struct {
	Environments []summary `json:"environments"`
	OverridesDir *Folder   `json:"overridesDir,omitempty"`
}

func (index Index) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var all indexReport
	for _, e := range index.Served {
		report := e.report(r.URL.Query())
		all.Environments, all.OverridesDir = append(all.Environments, summaryOf(report)), report.OverridesDir
	}
	for _, name := range slices.Sorted(maps.Keys(index.Failed)) {
		notice := "It cannot start: " + textOf(index.Failed[name])
		all.Environments = append(all.Environments, summary{Name: short(name), State: flagpipe.Off, Notices: []string{notice}, Tone: bad})
	}
	respond(w, r, all, "index.html", struct {
		heading
		indexReport
	}{newHeading(), all})
}

func summaryOf(r report) summary {
	s := summary{Name: r.Environment, State: r.State, Ready: r.Ready, AgeSeconds: r.AgeSeconds, Items: r.Items, Clients: r.Clients, Item: r.Item}
	for _, group := range r.Clients.Streams {
		s.Streams += group.Count
	}
	var headline string
	s.Tone, headline, _ = verdict(r)
	s.Notices = []string{headline}
	notice := func(applies bool, text string) {
		if applies {
			s.Notices = append(s.Notices, text)
		}
	}
	notice(r.Fallback, "In a fallback to FDv1")
	notice(r.KeyFileError != "", "The key file cannot be used")
	notice(r.KeyError != "", "The new SDK key is refused")
	notice(r.CacheError != "", "The cache cannot be written")
	notice(r.StoreError != "", "The persistent store cannot be used")
	notice(len(r.BigSegments) > 0, "Big segments are not synced")
	notice(r.Overrides.Error != "" && !r.Overrides.Refused, "The overrides cannot be read")
	notice(r.Overrides.Refused, "An override is refused")
	notice(r.Overrides.Added != nil, "An override has a key that the server does not")
	notice(r.Overrides.Waiting != nil, "The overrides wait for data")
	notice(r.Overrides.Count > 0, countItems(r.Overrides.Count)+" overridden")
	notice(r.Overrides.Count > 0 && len(r.Clients.Refused) > 0, "The overrides have not reached some clients")
	return s
}

// respond sends data as JSON, or view through a template. A write fails only if the client has gone.
func respond[Data, View any](w http.ResponseWriter, r *http.Request, data Data, template string, view View) {
	w.Header().Set("Vary", "Accept")
	if prefersHTML(r) {
		SetHeaders(w, "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'")
		_ = templates().ExecuteTemplate(w, template, view)
		return
	}
	SetHeaders(w, "application/json")
	encoded, _ := json.MarshalIndent(data, "", "  ") // every report marshals
	_, _ = w.Write(redact.EscapeControls(append(encoded, '\n')))
}

// prefersHTML goes by the first type accepted, which is where browsers put it.
func prefersHTML(r *http.Request) bool {
	first, _, _ := strings.Cut(r.Header.Get("Accept"), ",")
	mediaType, _, _ := mime.ParseMediaType(first)
	return mediaType == "text/html"
}

// SetHeaders sets the headers of an answer that must not be cached.
func SetHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

// WriteText answers a probe with plain text.
func WriteText(w http.ResponseWriter, code int, text string) {
	SetHeaders(w, "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = fmt.Fprintln(w, text) // fails only if the client has gone
}
