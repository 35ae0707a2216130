package relay_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
)

const freshnessHeader = "X-Flagpipe-Freshness"

// report is what the relay should say of its current data, given the words that come first.
func (s *scripted) report(words string, confirmedAt time.Time) string {
	return fmt.Sprintf("%s at=%d data=%s env=env-1 overridden=%d traced verified",
		words, confirmedAt.UnixNano(), s.flags.Snapshot().WithoutOverrides().Digest(), s.flags.Status().Overrides.ChangedAt.UnixNano())
}

func (s *scripted) comment(words string, confirmedAt time.Time) string {
	return ":flagpipe " + s.report(words, confirmedAt) + "\n"
}

// afterEvents returns what follows the last event.
func afterEvents(text string) string {
	_, rest := streamEvents(text)
	return rest
}

func TestStreamsTellTheAgeAndWhetherTheRelayIsCutOff(t *testing.T) {
	for _, route := range streamRoutes {
		synctest.Test(t, func(t *testing.T) {
			s, at := startScripted(t, relay.Config{}, flag("a", 1, "x")), time.Now()
			pass(2 * time.Second)
			stream := s.tap(route)
			assert.Equal(t, s.report("age=2000", at), stream.header.Get(freshnessHeader))
			assert.NotContains(t, stream.take(), ":flagpipe")

			s.confirm()
			at = time.Now()
			assert.Empty(t, stream.take(), "a confirmation waits for the heartbeat")
			pass(28 * time.Second)
			assert.Equal(t, s.comment("age=13000", at)+s.comment("age=28000", at), stream.take())
			s.cutOff()
			assert.Equal(t, s.comment("age=28000 cut-off", at), stream.take())
			s.override(flag("a", 2, "forced"))
			assert.Equal(t, s.comment("age=28000 cut-off", at), afterEvents(stream.take()))
			s.confirm()
			at = time.Now()
			assert.Equal(t, s.comment("age=0", at), stream.take())

			s.stopPipeline()
			pass(15 * time.Second)
			assert.Equal(t, s.comment("age=0 cut-off", at)+s.comment("age=15000 cut-off", at), stream.take())
			assert.False(t, stream.hasEnded())
		})
	}
}

func TestAMissedChangeIsSentBeforeTheRelaySaysThatItIsFresh(t *testing.T) {
	for _, route := range streamRoutes {
		synctest.Test(t, func(t *testing.T) {
			s := startScripted(t, relay.Config{}, flag("a", 1, "on"))
			stream := s.tap(route)
			s.cutOff()
			pass(time.Minute)
			stream.take()

			s.change(flag("a", 2, "off"))
			text := stream.take()
			assert.Contains(t, text, `["off"]`)
			assert.Equal(t, 1, strings.Count(text, ":flagpipe"))
			assert.Equal(t, s.comment("age=0", time.Now()), afterEvents(text))
		})
	}
}

func TestAChangeWithNothingForFDv1StillHasItsComment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		stream := s.tap("/all")
		stream.take()
		s.change(pipeline.Put("metric", "m", 1, []byte(`1`)))
		assert.Equal(t, s.comment("age=0", time.Now()), stream.take())
	})
}

func TestACommentAfterASlowTransferHasTheAgeByThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		stream := dial(s, request(http.MethodGet, "/all", nil))
		defer stream.hangUp()
		stream.toggle()
		s.change(flag("a", 2, "y"))
		at := time.Now()
		pass(10 * time.Second)
		stream.toggle()
		synctest.Wait()
		assert.Equal(t, s.comment("age=10000", at), afterEvents(stream.take()))
	})
}

func TestPollsTellTheAgeAndWhetherTheRelayIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"), segment("s", 1))
		pass(time.Minute)
		s.confirm()
		want := s.report("age=1000 cut-off", time.Now())
		pass(time.Second)
		s.cutOff()
		for _, route := range pollRoutes {
			first := s.get(route)
			again := s.get(route, "If-None-Match", first.Header().Get("ETag"))
			assert.Equal(t, http.StatusNotModified, again.Code, route)
			assert.Equal(t, want, first.Header().Get(freshnessHeader), route)
			assert.Equal(t, want, again.Header().Get(freshnessHeader), route)
		}
	})
}
