package file_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldfiledata"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

var (
	confirmed = time.Date(1999, 12, 31, 23, 0, 0, 5, time.UTC)
	servers   = new(store.Snapshot).Apply(pipeline.ChangeSet{
		Intent: pipeline.Full, Selector: pipeline.Selector{State: "state", Version: 41},
		Provenance: pipeline.Provenance{Environment: "production", Filter: "f", Trust: pipeline.Copied, ConfirmedAt: confirmed, Revision: 41, Traced: true},
		Changes: []pipeline.Change{
			pipeline.Put(pipeline.KindFlag, "checkout", 5, []byte(`{"version": 5, "key":"checkout","on":true,"variations":[true,false],"fallthrough":{"variation":0}}`)),
			pipeline.Put(pipeline.KindSegment, "s", 2, []byte(`{"version":2,"included":["\u003c\u202e"],"weight":1.50,"generations":1}`)),
		},
	})
	killed = servers.WithOverrides(new(store.Snapshot).Apply(pipeline.ChangeSet{
		Intent: pipeline.Full, Changes: []pipeline.Change{store.FlagValue("checkout", []byte("false")), store.FlagValue("added", []byte("1"))},
	}))
)

func written(t *testing.T, data *store.Snapshot, opts file.WriteOptions) string {
	var text strings.Builder
	_, err := file.Write(&text, data, opts)
	require.NoError(t, err)
	return text.String()
}

func readText(t *testing.T, text string) (pipeline.ChangeSet, error) {
	return file.Read(t.Context(), strings.NewReader(text), file.ReadOptions{})
}

func TestACopyReadsBackWithItsRecord(t *testing.T) {
	for _, opts := range []file.WriteOptions{{}, {Compact: true}, {Verbatim: true}} {
		text := written(t, servers, opts)
		assert.Contains(t, text, `{"environment":"production","confirmedAt":"1999-12-31T23:00:00.000000005Z",`)
		assert.NotContains(t, text, "\u202e")
		set, err := readText(t, text)
		require.NoError(t, err)
		assert.Equal(t, servers.Provenance(), set.Provenance)
		require.Len(t, set.Changes, 2)
		for i, want := range servers.Diff(nil) {
			assert.JSONEq(t, string(want.Object), string(set.Changes[i].Object))
		}
		if opts.Verbatim {
			assert.Equal(t, servers.Full(), set)
		} else {
			assert.Zero(t, set.Selector)
		}
	}
}

func TestASelectorNamesOnlyItemsThatAreWrittenExactly(t *testing.T) {
	for object, kind := range map[string]pipeline.Kind{`{}`: "widget", `7`: pipeline.KindFlag, `{"a":1,"a":"\ud800"}`: pipeline.KindFlag} {
		full := servers.Full()
		full.Changes = append(full.Changes, pipeline.Put(kind, "odd", 1, []byte(object)))
		set, err := readText(t, written(t, servers.Apply(full), file.WriteOptions{Verbatim: true}))
		require.NoError(t, err, object)
		assert.Zero(t, set.Selector, object)
	}
}

func TestACutOrDamagedCopyIsNeverDated(t *testing.T) {
	text := strings.TrimSpace(written(t, killed, file.WriteOptions{Compact: true}))
	for i := range len(text) {
		_, err := readText(t, text[:i])
		require.ErrorIs(t, err, pipeline.ErrInvalidData, "cut at %d", i)

		damaged := []byte(text)
		damaged[i] ^= 1
		set, err := file.Read(t.Context(), bytes.NewReader(damaged), file.ReadOptions{})
		if inRecordName := i < len(`{"x-flagpipe`); err != nil || !inRecordName {
			require.ErrorIs(t, err, pipeline.ErrInvalidData, "%s", damaged)
		}
		require.Zero(t, set.Provenance.ConfirmedAt)
	}
}

func TestACopyMayBeReformatted(t *testing.T) {
	var decoded map[string]any
	decoder := json.NewDecoder(strings.NewReader(written(t, killed, file.WriteOptions{Verbatim: true})))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&decoded))
	text, err := json.MarshalIndent(decoded, "", "\t")
	require.NoError(t, err)
	set, err := readText(t, "\uFEFF"+strings.ReplaceAll(string(text), "\n", "\r\n"))
	require.NoError(t, err)
	assert.Equal(t, confirmed, set.Provenance.ConfirmedAt)
}

func TestReadHasALimitAndPassesOnAFailure(t *testing.T) {
	const text = "flagValues: {a: 1}"
	set, err := file.Read(t.Context(), strings.NewReader(text), file.ReadOptions{MaxBytes: int64(len(text))})
	require.NoError(t, err)
	fromFile, err := read(t, 0, text)
	require.NoError(t, err)
	assert.Equal(t, *fromFile, set)

	_, err = file.Read(t.Context(), strings.NewReader(text), file.ReadOptions{MaxBytes: int64(len(text) - 1)})
	require.ErrorContains(t, err, "larger than the limit of 17 bytes")
	_, err = file.Read(t.Context(), strings.NewReader(text+"\nb: 1"), file.ReadOptions{Overrides: true})
	require.ErrorContains(t, err, "is in no section")
	_, err = file.Read(t.Context(), iotest.ErrReader(iotest.ErrTimeout), file.ReadOptions{})
	require.ErrorIs(t, err, iotest.ErrTimeout)
	require.NotErrorIs(t, err, pipeline.ErrInvalidData)
}

func TestOnlyAnEditedDumpCanBeMisspelt(t *testing.T) {
	text := written(t, servers, file.WriteOptions{})
	_, err := read(t, 0, text)
	require.NoError(t, err)
	_, err = read(t, 0, strings.Replace(text, `"on": true`, `"on": false`, 1))
	require.ErrorContains(t, err, `"generations" must be spelt "generation"`)
}

func TestTheOfficialSourceServesADumpsOverrides(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dump")
	for data, want := range map[*store.Snapshot]string{servers: "true", killed: "false"} {
		save(t, path, written(t, data, file.WriteOptions{}))
		assert.Equal(t, want, evaluate(ld.Config{DataSource: ldfiledata.DataSource().FilePaths(path)}, "checkout"))
	}
}

func TestADumpsDateCountsOnlyInABackupOrAnInitializer(t *testing.T) {
	down := pipeline.NewSource("server", func(context.Context, pipeline.Request, chan<- pipeline.Result) error { return errors.New("down") })
	path := filepath.Join(t.TempDir(), "dump")
	dump, text := []pipeline.Source{sourceOf(t, file.Config{Paths: []string{path}})}, written(t, killed, file.WriteOptions{})
	start := func(cfg flagpipe.Config, text string) (data *store.Snapshot) {
		save(t, path, text)
		synctest.Test(t, func(t *testing.T) {
			flags, _ := run(t, cfg)
			data = flags.Snapshot()
		})
		return data
	}

	for _, cfg := range []flagpipe.Config{{Backups: dump}, {Initializers: dump}} {
		cfg.Synchronizers = []pipeline.Source{down}
		data := start(cfg, text)
		assert.Equal(t, confirmed, data.Provenance().ConfirmedAt)
		assert.Equal(t, "production", data.Provenance().Environment)
		assert.Equal(t, 2, data.Overrides().Len())
		assert.Equal(t, written(t, servers, file.WriteOptions{}), written(t, data.WithoutOverrides(), file.WriteOptions{}))
		assert.Equal(t, text, written(t, data, file.WriteOptions{}))

		edited := strings.NewReplacer(`"added": {`, `"renamed": {`, `"generations"`, `"note"`).Replace(text)
		data = start(cfg, edited)
		assert.Equal(t, pipeline.Unconfirmed, data.Provenance().Trust)
		assert.Equal(t, 3, data.Len())
	}

	data := start(flagpipe.Config{Synchronizers: dump}, text)
	assert.Equal(t, pipeline.Firsthand, data.Provenance().Trust)
	assert.Empty(t, data.Provenance().Environment)
	assert.Zero(t, data.Overrides().Len())
	assert.Equal(t, 3, data.Len())
}
