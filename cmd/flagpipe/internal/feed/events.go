package feed

import (
	"net/url"
	"strings"

	"github.com/flagpipe/flagpipe/internal/baseurl"
)

// EventsURL returns where the events that belong to these flags go: the events host
// of the same LaunchDarkly region, or else the server that is polled. A query, which
// filters flags, is left out.
func (s Sources) EventsURL() string {
	_, poll := s.URLs()
	if poll == "" {
		return "https://events.launchdarkly.com"
	}
	u, err := url.Parse(strings.TrimSpace(baseurl.Sibling(poll, "events")))
	if err != nil {
		return poll
	}
	u.RawQuery = ""
	return u.String()
}
