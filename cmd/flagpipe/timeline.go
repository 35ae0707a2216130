package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe"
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
	data   *store.Snapshot
}

func newTimeline(env environment) *timeline {
	return &timeline{out: env.stdout, colour: env.colour, data: &store.Snapshot{}}
}

func (t *timeline) show(u flagpipe.Update) error {
	var lines strings.Builder
	now, state := time.Now(), u.Status.State
	line := func(source, text string) {
		fmt.Fprintf(&lines, "%s  %s  %-11s  %s\n",
			t.paint(dim, now.Format("15:04:05.000")),
			t.paint(stateColours[state], fmt.Sprintf("%-12s", state)),
			cmp.Or(source, u.Status.Source, "-"), printable(text))
	}
	for _, change := range t.changes(u.Snapshot) {
		line("", change)
	}
	for _, event := range u.Events {
		line(event.Source, event.String())
	}
	t.data = u.Snapshot
	_, err := io.WriteString(t.out, lines.String())
	return err
}

func (t *timeline) paint(colour, text string) string {
	if !t.colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

// changes describes what the sources changed. Changes of the overrides come as events.
func (t *timeline) changes(data *store.Snapshot) (events []string) {
	before := t.data.WithoutOverrides()
	changes := data.WithoutOverrides().Diff(before)
	verbs := map[string]int{}
	for _, c := range changes {
		verb := "added"
		if _, held := before.Get(c.Kind, c.Key); c.Deleted {
			verb = "deleted"
		} else if held {
			verb = "changed"
		}
		verbs[verb]++
		if len(changes) <= maxListed {
			text := fmt.Sprintf("%s %s %s (version %d)", c.Kind, c.Key, verb, c.Version)
			if _, overridden := data.Overrides().Get(c.Kind, c.Key); overridden {
				text += ", under an override"
			}
			events = append(events, text)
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
