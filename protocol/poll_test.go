package protocol_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

func pollBody(events ...string) string {
	var list []string
	for _, event := range events {
		name, data, _ := strings.Cut(event, " ")
		list = append(list, fmt.Sprintf(`{"event":%q,"data":%s}`, name, data))
	}
	return `{"events":[` + strings.Join(list, ",") + `]}`
}

func decodePoll(body string) (protocol.Outcome, error) {
	return protocol.DecodePoll(strings.NewReader(body))
}

func TestPollFoldsItsTransfers(t *testing.T) {
	for body, want := range map[string]string{
		pollBody(upToDate):                                   "none",
		pollBody(upToDate, putA, done1):                      "partial @s1 flag/a:1={}",
		pollBody(xferFull, putA, done1, upToDate):            "full @s1 flag/a:1={}",
		pollBody(xferFull, putA, done1, deleteA, done2):      "full @s2",
		pollBody(xferChanges, putA, done1, deleteA, done2):   "partial @s2 flag/a:1={} -flag/a:3",
		pollBody(xferChanges, putA, done1, xferFull, done2):  "full @s2",
		pollBody(xferFull, done1, putA):                      "full @s1",
		pollBody(xferFull, putA, serverError, done1):         "full @s1",
		pollBody(xferFull, done1, "goodbye {}", putA, done2): "full @s1",

		`{"new":1,"events":[7,{"new":[]},{"data":{"payloads":[{"intentCode":"none"}]},"event":"server-intent"}]}`: "none",
	} {
		outcome, err := decodePoll(body)
		require.NoError(t, err, body)
		assert.Equal(t, want, testkit.Describe(outcome.Data), body)
	}
}

func TestPollWithoutDataHasFailed(t *testing.T) {
	for _, body := range []string{"", " ", "<html>", "null", "{}", `{"events":{}}`, `{"flags":{}}`, pollBody(), pollBody(xferFull, putA), pollBody(upToDate) + "x"} {
		_, err := decodePoll(body)
		require.ErrorIs(t, err, pipeline.ErrInvalidData, body)
	}
	for _, events := range invalidFDv2 {
		if len(events) > 2 {
			continue // in a poll nothing after a goodbye counts
		}
		outcome, err := decodePoll(pollBody(append(events, xferFull, done1)...))
		require.ErrorIs(t, err, pipeline.ErrInvalidData, "%q", events)
		assert.Nil(t, outcome.Data)
	}
	_, err := decodePoll(pollBody(xferFull, serverError))
	require.ErrorContains(t, err, `the reason "oops"`)
	require.NotErrorIs(t, err, pipeline.ErrInvalidData)
}

func TestPollKeepsItsDirective(t *testing.T) {
	const goodbye = `goodbye {"protocolFallbackTTL":7}`
	for body, wantErr := range map[string]bool{
		pollBody(goodbye):                           false,
		pollBody(xferFull, done1, goodbye):          false,
		pollBody(putA, goodbye):                     true,
		strings.TrimSuffix(pollBody(goodbye), "]}"): true,
	} {
		outcome, err := decodePoll(body)
		assert.Equal(t, wantErr, err != nil, "%s: %v", body, err)
		assert.Equal(t, &pipeline.Directive{TTL: 7 * time.Second}, outcome.Fallback, body)
	}
}

func TestABodyCutAnywhereIsANetworkFault(t *testing.T) {
	errReset := errors.New("reset")
	for body, decode := range map[string]func(io.Reader) (protocol.Outcome, error){
		pollBody(xferFull, putA, done1, putB, done2):                            protocol.DecodePoll,
		`{"flags":{"a":{"on":true,"version":12,"x":"\u00e9"}},"segments":null}`: protocol.DecodeFDv1Poll,
	} {
		for n := 1; n < len(body); n++ {
			outcome, err := decode(strings.NewReader(body[:n]))
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, body[:n])
			require.NotErrorIs(t, err, pipeline.ErrInvalidData)
			require.Nil(t, outcome.Data)
		}
		for n := 0; n <= len(body); n++ {
			_, err := decode(io.MultiReader(strings.NewReader(body[:n]), iotest.ErrReader(errReset)))
			require.Equal(t, errReset, err, body[:n])
		}
	}
}

func TestEncodePoll(t *testing.T) {
	selector := pipeline.Selector{State: `(p:"x":7)`, Version: 7}
	put := pipeline.Put("wid\"get", "caf\u00e9\n", 3, []byte(`{ "on": true }`))
	for _, set := range []pipeline.ChangeSet{
		{Intent: pipeline.None},
		{Intent: pipeline.Full},
		{Intent: pipeline.Full, Changes: []pipeline.Change{put}, Selector: selector},
		{Intent: pipeline.Partial, Changes: []pipeline.Change{put, pipeline.Delete(pipeline.KindFlag, "", -1)}, Selector: selector},
	} {
		body, err := protocol.EncodePoll(set)
		require.NoError(t, err)
		outcome, err := decodePoll(string(body))
		require.NoError(t, err)
		assert.Equal(t, &set, outcome.Data)
	}

	put.Object = []byte(`{},"key":"another"`)
	for _, set := range []pipeline.ChangeSet{{}, {Intent: pipeline.Full, Changes: []pipeline.Change{put}}} {
		_, err := protocol.EncodePoll(set)
		assert.ErrorIs(t, err, pipeline.ErrInvalidData)
	}
}
