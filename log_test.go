package flagpipe_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLogs(t *testing.T) {
	story(t, "each transition is given once, with its cause", func(t *testing.T) {
		s := play(t, config{
			Synchronizers: sources(script("stream", end(errForbidden)), script("poll", directive(minute), full("s1"))),
			FDv1:          sources(script("v1", full(""))),
		}).at(time.Hour)
		for _, line := range []string{
			`level=ERROR msg="source retired" source=stream error=forbidden`,
			`level=WARN msg="failing over" from=stream to=poll error="stream: forbidden"`,
			`level=WARN msg="falling back to FDv1" source=poll ttl=1m0s`,
			`level=INFO msg="fault cleared"`,
			`level=INFO msg="recovering to FDv2"`,
		} {
			assert.Len(t, s.logs.With(line), 1, "%s in:\n%s", line, &s.logs)
		}
	})

	story(t, "a long outage is folded, whatever the local port, and the next one is news again", func(t *testing.T) {
		v2 := script("v2")
		for port := range 100 {
			v2.Add(end(fmt.Errorf("read tcp 127.0.0.1:%d: reset", 40000+port)))
		}
		v2.Add(full("s1"))
		s := play(t, config{Synchronizers: sources(v2)}).at(time.Hour)
		assert.Len(t, s.logs.With("source failed"), 1)
		assert.InDelta(t, 7, len(s.logs.With("still failing")), 2)
		require.Len(t, s.logs.With("fault cleared"), 1)
		assert.Contains(t, s.logs.With("fault cleared")[0], "errors=100")

		s.then(v2, end(fmt.Errorf("read tcp 127.0.0.1:%d: reset", 1)))
		assert.Len(t, s.logs.With("source failed"), 2)
	})

	story(t, "errors that never repeat are folded too", func(t *testing.T) {
		v2 := script("v2")
		for id := range 500 {
			v2.Add(send(result{Err: fmt.Errorf("request %d failed", id)}))
		}
		assert.Len(t, play(t, config{Synchronizers: sources(v2)}).logs.Warnings(), 16)
	})

	story(t, "routine reconnections are not warnings", func(t *testing.T) {
		v2 := script("v2", full("s1"))
		for range 20 {
			v2.Add(sleep(minute), end(nil), none())
		}
		s := play(t, config{Synchronizers: sources(v2, script("poll"))}).at(time.Hour)
		assert.Empty(t, s.logs.Warnings())
		assert.Len(t, s.logs.With("level=INFO"), 1)
	})
}
