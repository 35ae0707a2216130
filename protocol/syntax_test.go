package protocol_test

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

const everyToken = ` {"a" : [ -0.5e+10, 0, 12E3 ,true,false,null,{ },[ ]],` + "\r\n\t" + `"\"\\\/\b\f\n\r\t\u00eF":"é, and more than eight bytes"} `

// requireSameVerdict compares with encoding/json: on text alone, and on text as a
// flag's member in a body that comes whole and in one that trickles.
func requireSameVerdict(t *testing.T, text []byte) {
	_, err := protocol.EncodePoll(pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{pipeline.Put("k", "a", 1, text)}})
	require.Equal(t, json.Valid(text), err == nil, "%q: %v", text, err)

	for _, before := range []string{`{"flags":{"a":{"x":`, `{"flags":{"a":`} {
		body := slices.Concat([]byte(before), text, bytes.Repeat([]byte("}"), strings.Count(before, "{")))
		whole, wholeErr := protocol.DecodeFDv1Poll(bytes.NewReader(body))
		trickled, trickledErr := protocol.DecodeFDv1Poll(iotest.OneByteReader(bytes.NewReader(body)))
		require.Equal(t, whole, trickled, "%q", body)
		require.Equal(t, wholeErr, trickledErr, "%q", body)
		if !json.Valid(body) {
			require.Error(t, wholeErr, "%q", body)
		} else if objectOf(text) != nil {
			require.NoError(t, wholeErr, "%q", body)
		}
	}
}

func TestEveryOneByteSlipGetsTheVerdictOfEncodingJSON(t *testing.T) {
	for i := range len(everyToken) {
		requireSameVerdict(t, []byte(everyToken[:i]))
		requireSameVerdict(t, []byte(everyToken[:i]+everyToken[i+1:]))
		for c := range 256 {
			text := []byte(everyToken)
			text[i] = byte(c)
			_, err := new(protocol.Decoder).Decode("server-intent", slices.Concat([]byte(`{"x":[`), text, []byte(`],"payloads":[{"intentCode":"none"}]}`)))
			require.Equal(t, json.Valid(slices.Concat([]byte("["), text, []byte("]"))), err == nil, "%q: %v", text, err)
		}
	}
}

func FuzzSyntax(f *testing.F) {
	f.Add([]byte(everyToken))
	f.Add([]byte("{\"\xff\\ud800\":1,\"version\":-1}"))
	f.Fuzz(requireSameVerdict)
}

func TestASyntaxErrorGivesItsPlaceInTheBody(t *testing.T) {
	_, err := decodePoll(`{"events":[` + strings.Repeat("{},", 100_000) + "<")
	require.EqualError(t, err, `invalid flag data: not JSON at byte 300011: unexpected "<"`)
}

// Scanning such a value again after each read would take hours.
func TestALargeValueMayTrickle(t *testing.T) {
	object := `{"x":"` + strings.Repeat("x", 4<<20) + `"}`
	outcome, err := protocol.DecodeFDv1Poll(iotest.OneByteReader(strings.NewReader(`{"flags":{"a":` + object + "}}")))
	require.NoError(t, err)
	assert.Len(t, outcome.Data.Changes[0].Object, len(object))
}

func TestAPageIsRefusedWithoutReadingOn(t *testing.T) {
	_, err := protocol.DecodePoll(io.MultiReader(strings.NewReader("<html>"), iotest.ErrReader(io.ErrClosedPipe)))
	require.ErrorIs(t, err, pipeline.ErrInvalidData)
}
