package relay_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
	"github.com/flagpipe/flagpipe/transport"
	httptransport "github.com/flagpipe/flagpipe/transport/http"
)

const peerRoute = "/flagpipe/peer/sdk/poll"

// askAsPeer polls once with the ordinary source, which asks for gzip.
func (s *scripted) askAsPeer() pipeline.Result {
	source, err := httptransport.New(httptransport.Config{
		Endpoint: transport.Endpoint{URL: testkit.PipeURL + "/flagpipe/peer", SDKKey: sdkKey, Client: s.client},
	})
	require.NoError(s.t, err)
	results := make(chan pipeline.Result)
	go func() { _ = source.Run(s.t.Context(), pipeline.Request{}, results) }()
	return <-results
}

func TestAPeerGetsTheDataAsTheUpstreamSentIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stamped, bad := flag("a", 1, "x"), unparsable("bad", 2)
		stamped.Version = 40
		s := startScripted(t, relay.Config{}, stamped, bad)
		s.override(flag("a", 1, "forced"), flag("extra", 1, "forced"))
		s.Drain(t.Context(), time.Second)

		got := s.askAsPeer()
		assert.Equal(t, s.flags.Status().ConfirmedAt.UnixNano(), got.Data.Provenance.ConfirmedAt.UnixNano())
		got.Data.Provenance = pipeline.Provenance{}
		assert.Equal(t, &pipeline.ChangeSet{
			Intent: pipeline.Full, Changes: []pipeline.Change{stamped, bad}, Selector: pipeline.Selector{State: "upstream", Version: 1},
		}, got.Data)
		assert.Equal(t, "env-1", got.EnvironmentID)

		s.send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{flag("a", 2, "y")}}})
		got = s.askAsPeer()
		assert.Equal(t, []pipeline.Change{flag("a", 2, "y")}, got.Data.Changes)
		assert.Zero(t, got.Data.Selector)
	})
}

func TestAPeerIsAnsweredBeforeTheRelayIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		at := time.Now()
		s, _ := restartFromCache(t, flag("a", 1, "x"))
		notRun, err := relay.New(s.flags, relay.Config{SDKKeys: []string{sdkKey}})
		require.NoError(t, err)
		pass(time.Second)
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			w := httptest.NewRecorder()
			notRun.ServeHTTP(w, request(method, peerRoute, nil))
			assert.Equal(t, http.StatusOK, w.Code)
			assert.Equal(t, fmt.Sprintf("age=1000 cut-off at=%d data=%s env=env-1 traced sum=2", at.UnixNano(), s.flags.Snapshot().Digest()), w.Header().Get(freshnessHeader))
			assert.Equal(t, method == http.MethodGet, w.Body.Len() > 0)
		}
	})
}

func TestAPeerNeedsTheKeyAndDataFromTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{})
		s.override(flag("a", 1, "forced"))
		assert.Equal(t, http.StatusServiceUnavailable, s.get(peerRoute).Code)
		s.replace()
		assert.Equal(t, http.StatusOK, s.get(peerRoute).Code)
		assert.Equal(t, http.StatusUnauthorized, s.get(peerRoute, "Authorization", "sdk-other").Code)
	})
}
