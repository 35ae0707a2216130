package natsfeed

import (
	"testing"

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

func TestPublishersFaultStaysText(t *testing.T) {
	out := make(chan pipeline.Result, 2)
	f := &follower{out: out}
	for range 2 {
		require.NoError(t, f.heard(t.Context(), arrival{data: []byte(`{"format":1,"epoch":"e","fault":"a\n\u001b[2J"}`)}))
	}
	require.Len(t, out, 1, "a repeat is not reported")
	assert.ErrorContains(t, (<-out).Err, `"a\n\x1b[2J"`)
}
