package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// An update with more changes than this is summed up in one line.
const maxListed = 8

const (
	dim    = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

var stateColours = map[flagpipe.State]string{
	flagpipe.Initializing: cyan, flagpipe.Valid: green, flagpipe.Interrupted: yellow, flagpipe.Off: red,
}

// A timeline prints, for people, what each update changed.
type timeline struct {
	out    io.Writer
	colour bool
	status flagpipe.Status
	data   *store.Snapshot
}

func newTimeline(env environment) *timeline {
	return &timeline{out: env.stdout, colour: env.colour, data: &store.Snapshot{}}
}

func (t *timeline) show(u flagpipe.Update) error {
	var lines strings.Builder
	now, s := time.Now(), u.Status
	for _, event := range t.events(u, now) {
		source := cmp.Or(s.Source, "-")
		for _, failed := range s.Sources { // by now another may be the active one
			if event == "error: "+errorText(failed.LastError) {
				source, event = failed.Name, strings.Replace(event, failed.Name+": ", "", 1)
			}
		}
		fmt.Fprintf(&lines, "%s  %s  %-11s  %s\n",
			t.paint(dim, now.Format("15:04:05.000")),
			t.paint(stateColours[s.State], fmt.Sprintf("%-12s", s.State)),
			source, printable(event))
	}
	t.status, t.data = s, u.Snapshot
	_, err := io.WriteString(t.out, lines.String())
	return err
}

func (t *timeline) paint(colour, text string) string {
	if !t.colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (t *timeline) events(u flagpipe.Update, now time.Time) []string {
	events := t.changes(u.Changes)
	s, was := u.Status, t.status
	if text := errorText(s.LastError); text != "" && text != errorText(was.LastError) && !errors.Is(s.LastError, flagpipe.ErrExhausted) {
		events = append(events, "error: "+text)
	}
	if move := movement(was, s, now); move != "" {
		events = append(events, move)
	}
	switch {
	case s.Ready && !was.Ready && s.State == flagpipe.Valid:
		events = append(events, "ready")
	case s.Ready && !was.Ready && s.State != flagpipe.Off:
		events = append(events, "ready, on unconfirmed data")
	case s.State == flagpipe.Valid && was.State != flagpipe.Valid:
		events = append(events, "delivering again")
	}
	return events
}

// movement says how the pipeline got from one status to the next.
func movement(was, s flagpipe.Status, now time.Time) string {
	ttl := fmt.Sprintf("%v, until %s", s.RecoversAt.Sub(now).Round(time.Second), s.RecoversAt.Local().Format(time.TimeOnly))
	switch {
	case s.State == flagpipe.Off && errors.Is(s.LastError, flagpipe.ErrExhausted):
		return "no source is left"
	case s.State == flagpipe.Off:
		return "stopped"
	case s.Fallback && (!was.Fallback || s.Counts.Fallbacks > was.Counts.Fallbacks):
		return "fallback: the server ordered FDv1 for " + ttl
	case s.Fallback && !s.RecoversAt.Equal(was.RecoversAt):
		return "fallback: the TTL is now " + ttl
	case was.Fallback && !s.Fallback:
		return "recovery: the TTL is up, back to FDv2"
	case s.Source == was.Source || s.Source == "":
		return ""
	case s.Counts.Failovers > was.Counts.Failovers:
		return "failover from " + was.Source
	case was.Source == "":
		return "starting"
	default:
		return "taking over from " + was.Source
	}
}

func (t *timeline) changes(changes []pipeline.Change) (events []string) {
	verbs := map[string]int{}
	for _, c := range changes {
		verb := "added"
		if _, held := t.data.Get(c.Kind, c.Key); c.Deleted {
			verb = "deleted"
		} else if held {
			verb = "changed"
		}
		verbs[verb]++
		if len(changes) <= maxListed {
			events = append(events, fmt.Sprintf("%s %s %s (version %d)", c.Kind, c.Key, verb, c.Version))
		}
	}
	if len(changes) <= maxListed {
		return events
	}
	var parts []string
	for _, verb := range []string{"added", "changed", "deleted"} {
		if verbs[verb] > 0 {
			parts = append(parts, count(verbs[verb], "item")+" "+verb)
		}
	}
	return []string{strings.Join(parts, ", ")}
}
