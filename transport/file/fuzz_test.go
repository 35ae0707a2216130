package file

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

func TestParsingYAMLStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := onlyDocument(ctx, []byte("flags: {}"))
	require.ErrorContains(t, err, context.Canceled.Error())
}

// A file gives flags or an error that names it. Its flags are JSON, do not
// depend on a BOM or on line endings, and read back the same when written out.
func FuzzFlagFile(f *testing.F) {
	f.Add([]byte(`{"flags":{"a":{"on":true,"version":3}},"flagValues":{"b":[1.10,"\u00e9"]},"segments":{"s":{}}}`))
	f.Add([]byte("x: &x {on: true, n: [0x1F, +.5, 1_000, 2024-01-02]}\nflags:\n  on:\n    <<: *x\nflagValues:\n  2024: |\n    text\n  b: !!str 5\n"))
	parse := func(content []byte) (*pipeline.ChangeSet, error) {
		return files{Paths: []string{"the-file"}, MaxBytes: 1 << 20}.parse(context.Background(), pipeline.Request{Logger: slog.New(slog.DiscardHandler)}, [][]byte{content}, []bool{false})
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		set, err := parse(content)
		if err != nil {
			require.ErrorIs(t, err, pipeline.ErrInvalidData)
			require.ErrorContains(t, err, "the-file")
			return
		}
		members := map[pipeline.Kind][][]byte{}
		for _, c := range set.Changes {
			require.True(t, json.Valid(c.Object), "%s", c.Object)
			key, err := json.Marshal(c.Key)
			require.NoError(t, err)
			members[c.Kind] = append(members[c.Kind], fmt.Appendf(nil, "%s:%s", key, c.Object))
		}
		comma := []byte(",")
		again, err := parse(fmt.Appendf(nil, `{"flags":{%s},"segments":{%s}}`,
			bytes.Join(members[pipeline.KindFlag], comma), bytes.Join(members[pipeline.KindSegment], comma)))
		require.NoError(t, err)
		require.Len(t, again.Changes, len(set.Changes))
		for i, c := range again.Changes { // a value's fields come back in another order
			was, is := jsontext.Value(slices.Clone(set.Changes[i].Object)), jsontext.Value(c.Object)
			require.NoError(t, errors.Join(was.Format(jsontext.ReorderRawObjects(true)), is.Format(jsontext.ReorderRawObjects(true))))
			require.Equal(t, set.Changes[i].ID(), c.ID())
			require.Equal(t, string(was), string(is))
		}

		if !bytes.ContainsAny(content, "\r\uFEFF\uFFFD") { // the last matches any invalid byte, as in UTF-16's BOM
			again, err = parse(append([]byte("\uFEFF"), bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))...))
			require.NoError(t, err)
			require.Equal(t, set, again)
		}
	})
}
