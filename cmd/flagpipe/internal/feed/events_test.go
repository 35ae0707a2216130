package feed_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
)

func TestEventsStayWithTheServerOrItsRegion(t *testing.T) {
	for poll, want := range map[string]string{
		"":                                      "https://events.launchdarkly.com",
		"https://sdk.launchdarkly.com?filter=a": "https://events.launchdarkly.com",
		"https://sdk.eu.launchdarkly.com":       "https://events.eu.launchdarkly.com",
		"https://sdk.launchdarkly.us":           "https://events.launchdarkly.us",
		"http://relay:8030/prod?filter=a":       "http://relay:8030/prod",
	} {
		assert.Equal(t, want, feed.Sources{BaseURL: poll}.EventsURL())
	}
}
