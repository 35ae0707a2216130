package census_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/census"
	"github.com/flagpipe/flagpipe/internal/statuspage"
)

func request(key, userAgent string) *http.Request {
	return &http.Request{Header: http.Header{"Authorization": {key}, "User-Agent": {userAgent}}}
}

func streamsOf(c *census.Census) (lines []string) {
	for _, s := range c.Report(nil).Streams {
		lines = append(lines, fmt.Sprintf("%d %s/%s %s", s.Count, s.Name, s.Version, s.Protocol))
	}
	return lines
}

func TestStreamsAreGroupedAndKeysAreDated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c census.Census
		c.Stream(request("new", "PythonClient/9.1"), "fdv1")
		c.Stream(request("new", "GoClient/7.1 LDRelay/8"), "fdv2")
		c.Stream(request("new", "GoClient/7.1"), "fdv2")
		closed := c.Stream(request("old", ""), "fdv1")
		c.Request(request("old", "PHPClient/6"))
		polledAt := time.Now().UTC()
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"2 GoClient/7.1 fdv2", "1 PythonClient/9.1 fdv1", "1 unknown/ fdv1"}, streamsOf(&c))

		closed()
		assert.Len(t, streamsOf(&c), 2)
		assert.Equal(t, []statuspage.Key{
			{ID: census.KeyID("new"), Obscured: "********", Streams: 3},
			{ID: census.KeyID("old"), Obscured: "********", Requests: 1, LastUsed: polledAt},
		}, c.Report([]string{"new", "old"}).Keys)
	})
}

func TestNamesAreBoundedInLengthAndNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c census.Census
		c.Stream(request("key", "\xff\t"+strings.Repeat("x", 60_000)+"/é"), "fdv1")
		long := "1 ??" + strings.Repeat("x", 38) + "/? fdv1"
		seen := map[string]bool{}
		for i := range 1000 {
			closed := c.Stream(request("key", fmt.Sprint("Client/", i)), "fdv1")
			for _, line := range streamsOf(&c) {
				seen[line] = true
			}
			closed()
		}
		assert.Len(t, seen, 51, "names that come and go are bounded too")
		assert.True(t, seen["1 other/ fdv1"])

		time.Sleep(time.Hour)
		c.Stream(request("key", "Client/2000"), "fdv1")
		assert.Equal(t, []string{long, "1 Client/2000 fdv1"}, streamsOf(&c))
	})
}

func TestAKeyInAUserAgentIsHidden(t *testing.T) {
	var c census.Census
	c.Stream(request("sdk-0123456789", "App/sdk-0123456789"), "fdv1")
	assert.Equal(t, []string{"1 App/... fdv1"}, streamsOf(&c))
}

func TestObscure(t *testing.T) {
	for key, want := range map[string]string{
		"sdk-01234567-89ab-4def-8123-456789abcdef": "sdk-********-****-****-****-*******bcdef",
		"not_hexadecimal_at_all_xyz":               "*********************l_xyz",
		"local":                                    "********",
	} {
		assert.Equal(t, want, census.Obscure(key))
	}
}
