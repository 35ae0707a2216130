package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

// bannerKey is the flag that the demo changes.
const bannerKey = "banner"

// A view is what one follower reports.
type view struct {
	state  flagpipe.State
	source string
	banner string
}

func viewOf(follower *flagpipe.Composite) view {
	status := follower.Status()
	v := view{state: status.State, source: status.Source}
	var flag struct{ Variations []string }
	item, _ := follower.Snapshot().Get(pipeline.KindFlag, bannerKey)
	if json.Unmarshal(item.Object, &flag) == nil && len(flag.Variations) > 0 {
		v.banner = flag.Variations[0]
	}
	return v
}

// A screen prints what the followers and the upstream report, not what the script expects.
type screen struct {
	out   io.Writer
	began time.Time
	shown view
	polls int // those that the upstream had had at the last line about it
}

func newScreen(out io.Writer) *screen { return &screen{out: out, began: time.Now()} }

func (s *screen) title(text string) {
	_, _ = fmt.Fprintf(s.out, "%5.1fs  %s\n", time.Since(s.began).Seconds(), text)
}

func (s *screen) line(text string) { s.title("    " + printable(text)) }

// showUntil prints each new view on which all the followers agree, until it is want.
func (s *screen) showUntil(f *fleet, want view) error {
	err := f.await(func() bool {
		v := viewOf(f.followers[0])
		differs := func(other *flagpipe.Composite) bool { return viewOf(other) != v }
		if v.state == flagpipe.Initializing || slices.ContainsFunc(f.followers, differs) {
			return false
		}
		if v != s.shown || v == want {
			s.showFollowers(f, v)
		}
		return v == want
	})
	if err == nil {
		s.showUpstream(f)
	}
	return err
}

func (s *screen) showFollowers(f *fleet, v view) {
	first := f.followers[0]
	text := fmt.Sprintf("followers: all %d %s on %s, %d flags, banner %q", len(f.followers), v.state, v.source, first.Snapshot().Len(), v.banner)
	if err := first.Status().LastError; err != nil && v.state != s.shown.state {
		text += " (" + err.Error() + ")"
	}
	s.line(text)
	s.shown = v
}

func (s *screen) showUpstream(f *fleet) {
	polls := 0
	for _, r := range f.upstream.Requests() {
		if r.Route == flagtest.Poll || r.Route == flagtest.FDv1Poll {
			polls++
		}
	}
	streams := strconv.Itoa(f.upstream.Streams())
	if streams != "0" {
		streams += " (" + string(f.lastStream()) + ")"
	}
	s.line(fmt.Sprintf("upstream:  open streams %s, new polls %d", streams, polls-s.polls))
	s.polls = polls
}

// printable escapes whatever in a server's text could move the cursor or forge a line.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
