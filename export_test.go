package flagpipe_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// exported stops the scene at a time, and returns what Export handed over, and when.
func (s *scene) exported(every, until time.Duration, failFirst int) (calls []string) {
	time.AfterFunc(until, s.cancel)
	s.Export(s.t.Context(), every, func(_ context.Context, data *store.Snapshot) error {
		if failFirst--; failFirst >= 0 {
			return errDown
		}
		calls = append(calls, fmt.Sprint(time.Since(s.began).Truncate(minute), " ", contentOf(data), " of ", data.Provenance().ConfirmedAt.Sub(s.began)))
		return nil
	})
	return calls
}

func TestExport(t *testing.T) {
	story(t, "hands over the latest confirmed data, without overrides and no oftener than asked", func(t *testing.T) {
		v2 := script("v2", sleep(minute), full("s1", "a=1"), sleep(second), partial("s2", "a=2"), partial("s3", "a=3"),
			sleep(9*minute), none(), sleep(second), partial("s4", "a=4"))
		s := play(t, config{
			Initializers: sources(script("defaults", full("", "a=0"))), Synchronizers: []pipeline.Source{v2}, StartTimeout: time.Hour,
			Overrides: script("file", full("", "a=9"), sleep(7*minute), full("")),
		})
		assert.Equal(t, []string{"1m0s a=1 of 1m0s", "6m0s a=3 of 1m1s", "11m0s a=4 of 10m2s"}, s.exported(5*minute, time.Hour, 0))
	})

	story(t, "hands over a confirmation, and the last data at a stop", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"), sleep(2*minute), none(), sleep(second), partial("s2", "a=2")))})
		assert.Equal(t, []string{"0s a=1 of 0s", "2m0s a=1 of 2m0s", "2m0s a=2 of 2m1s"}, s.exported(minute, 2*minute+2*second, 0))
	})

	story(t, "retries", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1")))})
		assert.Equal(t, []string{"0s a=1 of 0s"}, s.exported(0, time.Hour, 3))
		assert.Len(t, s.logs.With("copy not written"), 3)
	})
}
