package relay_test

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/relay"
)

func TestACutOffReplicaPassesOnTheClientsThatCanMoveIfTheBalancerOffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const offer, ofFlagpipe = "X-Flagpipe-Only-If-Current", "X-Flagpipe-Freshness"
		s := startScripted(t, relay.Config{}, flag("f", 1, "on"))
		assert.Equal(t, http.StatusOK, s.get("/sdk/poll", offer, "1").Code, "while it is Valid")

		s.cutOff()
		assert.Equal(t, http.StatusServiceUnavailable, s.get("/sdk/poll", offer, "1").Code)
		assert.Equal(t, http.StatusServiceUnavailable, s.get("/sdk/stream", offer, "1").Code)
		assert.Equal(t, http.StatusServiceUnavailable, s.get("/sdk/latest-all", offer, "1", ofFlagpipe, "age=-1").Code)
		assert.Equal(t, http.StatusOK, s.get("/sdk/poll").Code, "with no offer")
		assert.Equal(t, http.StatusOK, s.get("/sdk/latest-all", offer, "1").Code, "an FDv1 client")
		assert.Equal(t, http.StatusOK, s.get("/sdk/flags", offer, "1").Code, "PHP")
		assert.Equal(t, relay.Refusals{CutOff: 3}, s.Stats().Refusals)
	})
}
