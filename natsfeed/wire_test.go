package natsfeed

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

func TestUnusableBeatsAreInvalidData(t *testing.T) {
	for data, says := range map[string]string{
		`<html>`:                   "does not parse",
		`{"format":2,"epoch":"e"}`: "writes format 2",
		`{"format":1}`:             "malformed epoch",
		`{"format":1,"epoch":"*"}`: "malformed epoch",
		`{"format":1,"epoch":"e","snapshot":{"revision":1}}`: "out of order",
	} {
		_, err := parseBeat([]byte(data))
		require.ErrorIs(t, err, pipeline.ErrInvalidData, data)
		assert.ErrorContains(t, err, says)
	}
}

func TestAgeOfABeatHeardEarlier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for field, want := range map[string]time.Duration{
			``:                       3 * time.Second, // a publisher that sends no age
			`,"ageNanos":2000000000`: 5 * time.Second,
			`,"ageNanos":-1`:         -1,
		} {
			out := make(chan pipeline.Result, 1)
			f := &follower{out: out, epoch: "e"}
			data := `{"format":1,"epoch":"e","confirmedAt":"2026-01-01T00:00:00Z"` + field + "}"
			require.NoError(t, f.heard(t.Context(), arrival{[]byte(data), time.Now().Add(-3 * time.Second)}))
			assert.Equal(t, want, (<-out).Age, field)
		}
	})
}

func TestPublishersFaultStaysText(t *testing.T) {
	out := make(chan pipeline.Result, 2)
	f := &follower{out: out}
	for range 2 {
		require.NoError(t, f.heard(t.Context(), arrival{data: []byte(`{"format":1,"epoch":"e","fault":"a\n\u001b[2J"}`)}))
	}
	require.Len(t, out, 1, "a repeat is not reported")
	assert.ErrorContains(t, (<-out).Err, `"a\n\x1b[2J"`)
}
