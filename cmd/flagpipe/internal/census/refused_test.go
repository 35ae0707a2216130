package census_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/census"
)

func TestOnlyTheLatestRefusedClientsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c census.Census
		for i := range 250 {
			time.Sleep(time.Millisecond)
			r := httptest.NewRequest(http.MethodGet, "/all", nil)
			r.RemoteAddr = fmt.Sprintf("192.0.2.%d:1234", i)
			r.Header.Set("X-Forwarded-For", "no address")
			c.Refuse(r)
		}
		refused := c.Report(nil).Refused
		require.Len(t, refused, 100)
		assert.Equal(t, "192.0.2.249", refused[0].Address)
		assert.Equal(t, "192.0.2.150", refused[99].Address)
		assert.Empty(t, refused[0].ForwardedFor)
		time.Sleep(2 * time.Minute)
		assert.Empty(t, c.Report(nil).Refused)
	})
}
