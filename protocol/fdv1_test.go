package protocol_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

var fdv1Bodies = map[string]string{
	`{"flags":{}}`: "full",
	`{"segments":{"s":{"version":2}},"new":[1],"flags":{"a" : { "x":{"version":9}, "version":1 } }}`: `full segment/s:2={"version":2} flag/a:1={ "x":{"version":9}, "version":1 }`,
	`{"flags":{"a":null,"b":{"deleted":true,"version":3},"c":{"deleted":false}},"segments":null}`:    `full flag/c:0={"deleted":false}`,
	`{"flags":{"a\"{":{"x":"\ud800","x":1}}}`:                                                        `full flag/a"{:0={"x":"\ud800","x":1}`,
}

func TestFDv1Body(t *testing.T) {
	for body, want := range fdv1Bodies {
		outcome, err := protocol.DecodeFDv1Poll(iotest.OneByteReader(strings.NewReader(body)))
		require.NoError(t, err, body)
		assert.Equal(t, want, testkit.Describe(outcome.Data))

		got, err := feed(&protocol.FDv1Decoder{}, `put {"data":`+body+`,"path":"/"}`)
		require.NoError(t, err, body)
		assert.Equal(t, []string{want}, got)
	}
	for _, body := range []string{
		``, `<html>`, `[]`, `{}`, `{"message":"ok"}`, `{"segments":{}}`, `{"flags":null}`, `{"flags":[]}`,
		`{"flags":{},"segments":7}`, `{"flags":{"a":true}}`, `{"flags":{"a":{"on":nope}}}`, `{"flags":{}}{}`,
	} {
		_, err := protocol.DecodeFDv1Poll(strings.NewReader(body))
		require.ErrorIs(t, err, pipeline.ErrInvalidData, body)
		_, err = feed(&protocol.FDv1Decoder{}, `put {"data":`+body+`}`)
		require.ErrorIs(t, err, pipeline.ErrInvalidData, body)
	}
}

func TestFDv1ObjectsOfAnySizeComeThroughWhole(t *testing.T) {
	var objects, members []string
	for i := range 300 {
		padding := i * 7
		if i%100 == 50 {
			padding = 300_000
		}
		objects = append(objects, fmt.Sprintf(`{"pad":%q,"version":%d}`, strings.Repeat("x", padding), i))
		members = append(members, fmt.Sprintf(`"k%d":%s`, i, objects[i]))
	}
	body := `{"flags":{` + strings.Join(members, ",") + "}}"
	for _, r := range []io.Reader{strings.NewReader(body), iotest.HalfReader(strings.NewReader(body)), iotest.DataErrReader(strings.NewReader(body))} {
		outcome, err := protocol.DecodeFDv1Poll(r)
		require.NoError(t, err)
		require.Len(t, outcome.Data.Changes, len(objects))
		for i, c := range outcome.Data.Changes {
			require.Equal(t, pipeline.Put(pipeline.KindFlag, fmt.Sprint("k", i), i, []byte(objects[i])), c)
		}
	}
}

const fdv1Put = `put {"path":"/","data":{"flags":{"a":{"version":5},"gone":{"version":5,"deleted":true}}}}`

func patch(path string, version int) string {
	return fmt.Sprintf(`patch {"path":%q,"data":{"version":%d}}`, path, version)
}

func deletion(path string, version int) string {
	return fmt.Sprintf(`delete {"version":%d,"path":%q}`, version, path)
}

func TestFDv1Stream(t *testing.T) {
	for name, test := range map[string]struct{ events, want []string }{
		"a higher version counts": {
			[]string{patch("/flags/a", 6), deletion("/flags/a", 7)}, []string{`partial flag/a:6={"version":6}`, "partial -flag/a:7"}},
		"an equal or lower one does not": {[]string{patch("/flags/a", 5), patch("/flags/a", 4), deletion("/flags/a", 5)}, nil},
		"a deletion's version is remembered": {
			[]string{patch("/flags/gone", 5), deletion("/flags/new", 3), patch("/flags/new", 3)}, []string{"partial -flag/new:3"}},
		"kinds are apart, and a key may have a slash": {
			[]string{patch("/segments/a", 1), patch("/flags/a/b", 1)},
			[]string{`partial segment/a:1={"version":1}`, `partial flag/a/b:1={"version":1}`}},
		"a put forgets the versions": {
			[]string{`put {"data":{"flags":{}}}`, patch("/flags/a", 1)}, []string{"full", `partial flag/a:1={"version":1}`}},
		"a patch may delete": {[]string{`patch {"data":{"deleted":true,"version":6},"path":"/flags/a"}`}, []string{"partial -flag/a:6"}},
		"unknown paths and events are ignored": {
			[]string{patch("/widgets/a", 9), patch("/flags", 9), deletion("flags/a", 9), `put {"path":"/widgets","data":1,"x":1}`, "ping !"}, nil},
	} {
		got, err := feed(&protocol.FDv1Decoder{}, append([]string{fdv1Put}, test.events...)...)
		require.NoError(t, err, name)
		assert.Equal(t, append([]string{`full flag/a:5={"version":5}`}, test.want...), got, name)
	}
	for _, events := range [][]string{
		{patch("/flags/a", 1)},
		{`put {"path":"/"}`},
		{fdv1Put, `patch {"data":{"version":9}}`},
		{fdv1Put, `patch {"path":"/flags/a","data":{}}`},
		{fdv1Put, `patch {"path":"/flags/a","data":null,"version":9}`},
		{fdv1Put, `patch {"path":"/flags/a","data":{"version":9}`},
		{fdv1Put, `delete {"path":"/flags/a"}`},
	} {
		_, err := feed(&protocol.FDv1Decoder{}, events...)
		assert.ErrorIs(t, err, pipeline.ErrInvalidData, "%q", events)
	}
}

func TestAnFDv1PollDoesNotDropFlagValuesInSilence(t *testing.T) {
	for _, body := range []string{`{"flags": {}, "flagValues": {"a": true}}`, `{"flagValues": {"a": true}}`} {
		_, err := protocol.DecodeFDv1Poll(strings.NewReader(body))
		require.ErrorIs(t, err, pipeline.ErrInvalidData)
		require.ErrorContains(t, err, `"flagValues"`)
	}
}
