package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

// readDump makes a workload of a flag file. Its items are sent as compact JSON, as a
// server sends them, and with the versions that the benchmarks count on.
func readDump(path string) (workload, error) {
	path, err := filepath.Abs(path) // go test runs in the package's directory, which an error should show
	if err != nil {
		return workload{}, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return workload{}, err
	}
	set, err := file.Read(context.Background(), bytes.NewReader(text), file.ReadOptions{})
	if err != nil {
		return workload{}, fmt.Errorf("%s: %w", path, err)
	}
	items := slices.Collect(new(store.Snapshot).Apply(set).All())
	if !slices.ContainsFunc(items, func(item pipeline.Item) bool { return item.Kind == pipeline.KindFlag }) {
		return workload{}, fmt.Errorf("%s has no flags", path)
	}
	for i, item := range items {
		if err := sdkcheck.Fault(item); err != nil {
			return workload{}, fmt.Errorf("%s: the SDK cannot parse the %s %q: %w", path, item.Kind, item.Key, err)
		}
		if items[i].Object, err = openForVersion(item.Object); err != nil {
			return workload{}, fmt.Errorf("%s: the %s %q: %w", path, item.Kind, item.Key, err)
		}
	}

	w := rules
	w.name, w.items = "dump", len(items)
	w.item = func(i, version int) pipeline.Item {
		item := items[i]
		item.Version, item.Object = version, fmt.Appendf(nil, `%s"version":%d}`, item.Object, version)
		return item
	}
	return w, nil
}

// openForVersion returns an object in compact form, without its version and its closing brace.
func openForVersion(object []byte) ([]byte, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	delete(members, "version")
	if len(members) == 0 {
		return []byte("{"), nil
	}
	compact, err := json.Marshal(members, json.Deterministic(true))
	return append(bytes.TrimSuffix(compact, []byte("}")), ','), err
}

func written(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "flags.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func dumpOf(t *testing.T, items ...pipeline.Change) string {
	var text bytes.Buffer
	_, err := file.Write(&text, new(store.Snapshot).Apply(pipeline.ChangeSet{Intent: pipeline.Full, Changes: items}), file.WriteOptions{})
	require.NoError(t, err)
	return text.String()
}

func TestADumpIsAWorkload(t *testing.T) {
	w, err := readDump(written(t, dumpOf(t,
		pipeline.Put(pipeline.KindFlag, "a", 7, []byte(`{"key":"a","variations":[{"version":7}],"version":7}`)),
		pipeline.Put(pipeline.KindSegment, "s", 9, []byte(`{"key":"s","version":9}`)))))
	require.NoError(t, err)
	set, err := file.Read(t.Context(), bytes.NewReader(w.fdv1Poll()), file.ReadOptions{})
	require.NoError(t, err)
	sent := new(store.Snapshot).Apply(set)
	flag, _ := sent.Get(pipeline.KindFlag, "a")
	segment, _ := sent.Get(pipeline.KindSegment, "s")
	require.Equal(t, []int{1, 1}, []int{flag.Version, segment.Version})
	require.Contains(t, string(flag.Object), `"variations":[{"version":7}]`)
	require.Contains(t, w.describe(), "1 flags and 1 segments")
}

func TestABadDumpIsRefusedByName(t *testing.T) {
	good := dumpOf(t, flagPut(0, 1))
	for name, path := range map[string]string{
		"missing":    filepath.Join(t.TempDir(), "flags.json"),
		"cut":        written(t, good[:len(good)/2]),
		"not flags":  written(t, "[1, 2]"),
		"no flags":   written(t, dumpOf(t)),
		"unparsable": written(t, dumpOf(t, pipeline.Put(pipeline.KindFlag, "a", 1, []byte(`{"key":"a","on":"maybe","version":1}`)))),
	} {
		_, err := readDump(path)
		require.ErrorContains(t, err, path, name)
		t.Log(err)
	}
}
