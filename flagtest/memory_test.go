package flagtest_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/transport"
	"github.com/flagpipe/flagpipe/transport/sse"
)

func TestInMemoryServerLetsFakeTimePass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := flagtest.NewInMemoryServer("sdk-key")
		defer server.Close()
		source, err := sse.New(sse.Config{Endpoint: transport.Endpoint{URL: server.URL(), SDKKey: "sdk-key", Client: server.Client()}})
		require.NoError(t, err)
		stream := testkit.Start(t, source, "")
		require.Empty(t, stream.Next().Data.Changes)

		time.Sleep(24 * time.Hour)
		server.SetFlag("a", json.RawMessage("true"))
		result := stream.Next()
		for result.Data == nil || len(result.Data.Changes) == 0 {
			result = stream.Next()
		}
		require.Equal(t, "a", result.Data.Changes[0].Key)
		require.Len(t, server.Requests(), 1, "heartbeats keep the one stream open")

		server.Close()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL(), nil)
		require.NoError(t, err)
		_, err = server.Client().Do(request) //nolint:bodyclose // there is no response
		require.Error(t, err)
	})
}
