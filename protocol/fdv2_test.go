package protocol_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

// An event here is its name, a space, and its data.
const (
	xferFull    = `server-intent {"payloads":[{"id":"p","target":1,"intentCode":"xfer-full","reason":"r"}]}`
	xferChanges = `server-intent {"payloads":[{"intentCode":"xfer-changes"}]}`
	upToDate    = `server-intent {"payloads":[{"intentCode":"none"}]}`
	putA        = `put-object {"kind":"flag","key":"a","version":1,"object":{}}`
	putB        = `put-object {"kind":"segment","key":"b","version":2,"object":{"version":9}}`
	deleteA     = `delete-object {"kind":"flag","key":"a","version":3}`
	done1       = `payload-transferred {"state":"s1","version":1}`
	done2       = `payload-transferred {"state":"s2","version":2}`
	serverError = `error {"payloadId":"p","reason":"oops"}`
)

type decoder interface {
	Decode(event string, data []byte) (protocol.Outcome, error)
}

// feed returns the change sets that the events give, up to the first error.
func feed(d decoder, events ...string) (sets []string, _ error) {
	for _, event := range events {
		name, text, _ := strings.Cut(event, " ")
		data := []byte(text)
		outcome, err := d.Decode(name, data)
		if err != nil {
			return sets, err
		}
		clear(data) // as a caller that reuses its buffer would
		if outcome.Data != nil {
			sets = append(sets, testkit.Describe(outcome.Data))
		}
	}
	return sets, nil
}

func TestDecoder(t *testing.T) {
	for name, test := range map[string]struct{ events, want []string }{
		"a full transfer, then changes with no new intent": {
			[]string{xferFull, putA, putB, done1, deleteA, done2},
			[]string{`full @s1 flag/a:1={} segment/b:2={"version":9}`, "partial @s2 -flag/a:3"}},
		"an empty full transfer": {[]string{xferFull, done1}, []string{"full @s1"}},
		"changes stay in order":  {[]string{xferChanges, deleteA, putA, done1}, []string{"partial @s1 -flag/a:3 flag/a:1={}"}},
		"deletions inside a full transfer are carried out": {
			[]string{xferFull, putA, deleteA, done1, xferFull, deleteA, putA, done2}, []string{"full @s1", "full @s2 flag/a:1={}"}},
		"none comes at once and opens a partial": {[]string{upToDate, putA, done1}, []string{"none", "partial @s1 flag/a:1={}"}},
		"none may be followed by a transfer":     {[]string{upToDate, done1}, []string{"none", "partial @s1"}},
		"nothing shows before the transfer":      {[]string{xferFull, putA}, nil},
		"an intent drops pending changes":        {[]string{xferFull, putA, xferChanges, done1}, []string{"partial @s1"}},
		"an error drops them and keeps the intent": {
			[]string{serverError, xferFull, putB, serverError, putA, done1}, []string{"full @s1 flag/a:1={}"}},
		"only the first payload counts": {
			[]string{`server-intent {"payloads":[{"intentCode":"xfer-full"},{"intentCode":"what"}]}`, done1}, []string{"full @s1"}},
		"other events are ignored, JSON or not": {
			[]string{"heart-beat ", xferFull, "new-event <html>", done1}, []string{"full @s1"}},
		"fields come in any order, with unknown ones and unknown kinds": {
			[]string{xferFull, `put-object { "object" : [1, 2] , "new":{"key":"no"}, "version":-4,"k\u0065y":"caf\u00e9\n","kind":"widget"}`, done1},
			[]string{"full @s1 widget/café\n:-4=[1, 2]"}},
		"duplicate names and lone surrogates pass": {
			[]string{xferFull, `put-object {"kind":"flag","key":"a","version":1,"object":{"x":"\ud800","x":2}}`, done1},
			[]string{`full @s1 flag/a:1={"x":"\ud800","x":2}`}},
	} {
		got, err := feed(&protocol.Decoder{}, test.events...)
		require.NoError(t, err, name)
		assert.Equal(t, test.want, got, name)
	}
}

func TestDecoderKeepsTheSelectorsVersion(t *testing.T) {
	var d protocol.Decoder
	_, err := feed(&d, xferFull)
	require.NoError(t, err)
	outcome, err := d.Decode("payload-transferred", []byte(`{"version":41,"state":"s"}`))
	require.NoError(t, err)
	assert.Equal(t, pipeline.Selector{State: "s", Version: 41}, outcome.Data.Selector)
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

var invalidFDv2 = [][]string{
	{putA}, {deleteA}, {done1},
	{xferFull, done1, "goodbye {}", putA},
	{`server-intent {"payloads":[]}`},
	{`server-intent {"payloads":{"intentCode":"none"}}`},
	{`server-intent {"payloads":[{"intentCode":"xfer-some"}]}`},
	{`server-intent null`},
	{xferFull, `put-object {"key":"a","version":1,"object":{}}`},
	{xferFull, `put-object {"kind":"flag","version":1,"object":{}}`},
	{xferFull, `put-object {"kind":"flag","key":7,"version":1,"object":{}}`},
	{xferFull, `put-object {"kind":"flag","key":"a","object":{}}`},
	{xferFull, `put-object {"kind":"flag","key":"a","version":"1","object":{}}`},
	{xferFull, `put-object {"kind":"flag","key":"a","version":1.5,"object":{}}`},
	{xferFull, `put-object {"kind":"flag","key":"a","version":99999999999999999999,"object":{}}`},
	{xferFull, `put-object {"kind":"flag","key":"a","version":1}`},
	{xferFull, `put-object {"kind":"flag","key":"a","version":1,"object":null}`},
	{xferFull, `put-object {"kind":"flag","key":"a","version":1,"object":{"on":tru}}`},
	{xferFull, putA + ` {}`},
	{xferFull, putA + ` x`},
	{xferFull, `delete-object {"kind":"flag","key":"a"}`},
	{xferFull, `payload-transferred {"version":1}`},
	{xferFull, `payload-transferred {"state":"s1"}`},
	{xferFull, `payload-transferred {"state":"s1","version":1`},
	{xferFull, `payload-transferred `},
}

func TestDecoderRefusesWhatWouldLoseAChange(t *testing.T) {
	for _, events := range invalidFDv2 {
		_, err := feed(&protocol.Decoder{}, events...)
		assert.ErrorIs(t, err, pipeline.ErrInvalidData, "%q", events)
	}
}

func TestNestingLimit(t *testing.T) {
	put := func(depth int) error {
		_, err := feed(&protocol.Decoder{}, xferFull, `put-object {"kind":"flag","key":"a","version":1,"object":`+nested(depth-1)+"}")
		return err
	}
	require.NoError(t, put(10_000))
	require.EqualError(t, put(10_001), "put-object: invalid flag data: JSON nested past the limit of 10000 levels")
}

func TestErrorsDoNotQuoteFlagContents(t *testing.T) {
	_, err := feed(&protocol.Decoder{}, xferFull, `put-object {"object":{"customer@example.com":tru}}`)
	require.ErrorContains(t, err, "not JSON at byte")
	assert.NotContains(t, err.Error(), "customer")
}

func TestErrorsQuoteAServersTextWhole(t *testing.T) {
	text := strings.Repeat("x", 1000) + "sdk-key"
	errorOf := func(d decoder, events ...string) error {
		_, err := feed(d, events...)
		return err
	}
	_, pollErr := decodePoll(pollBody(`error {"reason":"` + text + `"}`))
	_, encodeErr := protocol.EncodePoll(pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: []pipeline.Change{pipeline.Put(pipeline.KindFlag, text, 1, nil)},
	})
	for _, err := range []error{
		errorOf(&protocol.Decoder{}, `server-intent {"payloads":[{"intentCode":"`+text+`"}]}`),
		errorOf(&protocol.Decoder{}, xferFull, `put-object {"kind":"flag","key":"`+text+`","version":1}`),
		errorOf(&protocol.FDv1Decoder{}, `put {"data":{"flags":{"`+text+`":7}}}`),
		errorOf(&protocol.FDv1Decoder{}, fdv1Put, `delete {"path":"/flags/`+text+`"}`),
		pollErr, encodeErr,
	} {
		assert.ErrorContains(t, err, text)
	}
}

func TestPending(t *testing.T) {
	var d protocol.Decoder
	for _, step := range []struct {
		event string
		want  bool
	}{
		{serverError, false}, {upToDate, false}, {serverError, false},
		{putA, true}, {serverError, true}, {serverError, true}, {done1, false}, {serverError, false},
		{deleteA, true}, {serverError, true}, {upToDate, false},
		{xferFull, true}, {serverError, true}, {done1, false}, {putA, true}, {"goodbye ", false},
	} {
		_, err := feed(&d, step.event)
		require.NoError(t, err)
		assert.Equal(t, step.want, d.Pending(), step.event)
	}
}

func TestGoodbyeAndError(t *testing.T) {
	for data, want := range map[string]*pipeline.Directive{
		``:                                    nil,
		`not JSON`:                            nil,
		`{}`:                                  nil,
		`{"protocolFallbackTTL":null}`:        nil,
		`{"protocolFallbackTTL":500}`:         {TTL: 500 * time.Second},
		`{"protocolFallbackTTL":0.25}`:        {TTL: 250 * time.Millisecond},
		`{"protocolFallbackTTL":-5}`:          {TTL: -5 * time.Second},
		`{"protocolFallbackTTL":"abc"}`:       {},
		`{"protocolFallbackTTL":18446744074}`: {},
		`{"protocolFallbackTTL":1e999}`:       {},
	} {
		outcome, err := new(protocol.Decoder).Decode("goodbye", []byte(data))
		require.NoError(t, err)
		assert.Equal(t, protocol.Outcome{Goodbye: true, Fallback: want}, outcome, data)
	}
	outcome, err := new(protocol.Decoder).Decode("error", []byte(`{"reason":"oops","protocolFallbackTTL":5}`))
	require.NoError(t, err)
	assert.Equal(t, protocol.Outcome{Aborted: true, Reason: "oops"}, outcome)
}
