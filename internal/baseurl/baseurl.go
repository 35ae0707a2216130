// Package baseurl knows LaunchDarkly's hosts, and completes a pair of base URLs of which a user gave one.
package baseurl

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
)

// LaunchDarkly streams and polls on different hosts, in each of its regions.
var hosted = regexp.MustCompile(`^(?:stream|sdk|app)(\.(?:\w+\.)?launchdarkly\.(?:com|us))$`)

// IsHosted reports whether a host name, in lower case, is one of LaunchDarkly's.
func IsHosted(host string) bool {
	host = "." + strings.TrimSuffix(host, ".")
	return strings.HasSuffix(host, ".launchdarkly.com") || strings.HasSuffix(host, ".launchdarkly.us")
}

// Pair fills in an empty URL from the other, so that a service which names only
// its relay never sends its key to a default host. Two empty URLs stay empty.
func Pair(stream, poll string) (_, _ string) {
	return cmp.Or(stream, Sibling(poll, "stream")), cmp.Or(poll, Sibling(stream, "sdk"))
}

// Sibling returns the URL of another service in the same LaunchDarkly region. Any other server has them all.
func Sibling(raw, service string) string {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil {
		return raw
	}
	match := hosted.FindStringSubmatch(strings.ToLower(u.Hostname()))
	if match == nil {
		return raw
	}
	u.Host = service + match[1]
	return u.String()
}
