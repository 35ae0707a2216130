package baseurl

import (
	"net/url"
	"strings"
)

// Events returns where events go when flags are polled from poll: the events
// host of the same LaunchDarkly region, or else that same server. A query, which
// filters flags, is left out. Empty means LaunchDarkly's default host.
func Events(poll string) string {
	if poll == "" {
		return "https://events.launchdarkly.com"
	}
	u, err := url.Parse(strings.TrimSpace(sibling(poll, "events")))
	if err != nil {
		return poll
	}
	u.RawQuery = ""
	return u.String()
}
