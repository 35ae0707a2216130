package file_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

const killSwitch = "flagValues:\n  checkout: false\n"

// run starts a pipeline and waits until it is ready. It ends with the test, if not stopped before.
func run(t *testing.T, cfg flagpipe.Config) (_ *flagpipe.Composite, stop func()) {
	cfg.Logger = slog.New(slog.DiscardHandler)
	flags, err := flagpipe.New(cfg)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = flags.Run(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	require.NoError(t, flags.WaitReady(ctx))
	return flags, stop
}

func sourceOf(t *testing.T, cfg file.Config) pipeline.Source {
	source, err := file.New(cfg)
	require.NoError(t, err)
	return source
}

// overridden is a pipeline whose server has checkout on.
func overridden(t *testing.T, overrides file.Config) flagpipe.Config {
	server := pipeline.NewPoller("server", time.Hour, func(context.Context, pipeline.Request) (pipeline.Result, error) {
		flag := pipeline.Put(pipeline.KindFlag, "checkout", 5, []byte(`{"on":true,"variations":[true,false],"fallthrough":{"variation":0},"version":5}`))
		return pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{flag}}}, nil
	})
	return flagpipe.Config{Synchronizers: []pipeline.Source{server}, Overrides: sourceOf(t, overrides)}
}

func requireOverrides(t *testing.T, flags *flagpipe.Composite, count int, fault string) {
	t.Helper()
	time.Sleep(2 * time.Second)
	status := flags.Status().Overrides
	require.Len(t, status.Items, count)
	if fault == "" {
		require.NoError(t, status.LastError)
	} else {
		require.ErrorContains(t, status.LastError, fault)
	}
}

func TestAFileOfZeroBytesLiftsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "overrides")
		cfg := overridden(t, file.Config{Paths: []string{path}, Optional: true})
		cfg.Cache = flagpipe.Cache{Path: filepath.Join(dir, "cache"), Scope: "test"}
		save(t, path, "")
		flags, stop := run(t, cfg)
		requireOverrides(t, flags, 0, "")

		save(t, path, killSwitch)
		requireOverrides(t, flags, 1, "")
		save(t, path, "")
		requireOverrides(t, flags, 1, "write {}")

		stop()
		flags, _ = run(t, cfg)
		requireOverrides(t, flags, 1, "write {}")

		require.NoError(t, os.Remove(path))
		requireOverrides(t, flags, 0, "")
		save(t, path, "")
		requireOverrides(t, flags, 0, "")
	})
}

func TestAnAccidentToTheFileLiftsNothing(t *testing.T) {
	for name, happen := range map[string]func(path string) error{
		"a lone line break": func(path string) error { return os.WriteFile(path, []byte("\r\n"), 0o600) },
		"a lost folder":     func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
		"a link to nothing": func(path string) error { return errors.Join(os.Remove(path), os.Symlink("gone", path)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "overrides")
				save(t, path, killSwitch)
				flags, _ := run(t, overridden(t, file.Config{Paths: []string{path}, Optional: true}))
				require.NoError(t, happen(path))
				requireOverrides(t, flags, 1, "write {}")
			})
		})
	}
}

func TestServicesThatShareACacheKeepTheirOverridesApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		start := func(path string, want int, fault string) {
			cfg := overridden(t, file.Config{Paths: []string{filepath.Join(dir, path)}, Optional: true})
			cfg.Cache = flagpipe.Cache{Path: filepath.Join(dir, "cache"), Scope: "test"}
			flags, stop := run(t, cfg)
			requireOverrides(t, flags, want, fault)
			stop()
		}
		save(t, filepath.Join(dir, "ours"), killSwitch)
		start("ours", 1, "")
		start("theirs", 0, "")
		start("no folder/theirs", 0, "its folder does not exist")
		save(t, filepath.Join(dir, "ours"), "")
		start("ours", 1, "write {}")
	})
}

func TestAnUnusedFileOfZeroBytesHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unused, used := filepath.Join(t.TempDir(), "unused"), filepath.Join(t.TempDir(), "used")
		save(t, unused, "")
		save(t, used, killSwitch)
		flags, _ := run(t, overridden(t, file.Config{Paths: []string{unused, used}, Optional: true}))
		save(t, used, killSwitch+"  other: 1\n")
		requireOverrides(t, flags, 2, "")
	})
}

func TestNoStartServesAFlagBeforeItsOverride(t *testing.T) {
	path := filepath.Join(t.TempDir(), "overrides")
	save(t, path, killSwitch)
	for i := range 200 {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			require.NoError(t, os.Chtimes(path, began, began))
			flags, _ := run(t, overridden(t, file.Config{Paths: []string{path}, Optional: i%2 == 0}))
			require.Equal(t, 1, flags.Snapshot().Overrides().Len())
			require.Zero(t, time.Since(began))
		})
	}
}

func TestOverridesThatWouldBeIgnoredAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		killSwitch + "banner: false":                      `line 3: "banner" is in no section: indent it`,
		killSwitch + "banner: &off false":                 `line 3: "banner" is in no section`,
		`{"flagValues": {"a": 1}, "b": 2}`:                `line 1: "b" is in no section`,
		killSwitch + "  segments:\n    s: {included: []}": `line 3: the section "segments" is inside "flagValues"`,
		"flags: {a: {deleted: true}}":                     `"a" in "flags" is refused: an override cannot delete`,
		"segments: {a: {deleted: true}}":                  `"a" in "segments" is refused: an override cannot delete`,
		"flags: {a: null}":                                `an override cannot delete`,
	} {
		_, err := readOverrides(t, content)
		require.ErrorContains(t, err, want, content)
		_, err = read(t, 0, content)
		require.NoError(t, err, "a file that is the data may hold it: %s", content)
	}
	set, err := readOverrides(t, "x-off: &off false\n$schema: ours\nflagValues: {a: *off}")
	require.NoError(t, err)
	assert.Equal(t, "full "+valueFlag("a", "false"), describe(set))
}

func TestAnOverridesValueWinsOverItsWholeFlag(t *testing.T) {
	const undo = "flags: {a: {on: true, variations: [x, z], fallthrough: {variation: 0}, targets: [{values: [ada], variation: 0}], clientSide: true}}\n"
	for _, content := range []string{undo + "flagValues: {a: z}", undo + "flagvalues: {a: z}"} { // which sort either side of "flags"
		set, err := readOverrides(t, content)
		require.NoError(t, err)
		assert.Equal(t, `full flag/a:1={"clientSide":true,"fallthrough":{"variation":1},"offVariation":1,"on":true,"variations":["x","z"],"version":1}`, describe(set))
	}
	_, err := readOverrides(t, undo+"flagValues: {a: false}")
	require.ErrorContains(t, err, "its value is a boolean, and each of the flag's variations is text")
}

func TestAMisspeltFieldIsNamedInAnyFile(t *testing.T) {
	for fields, want := range map[string]string{
		"fallthru: {variation: 0}":                  `"fallthru" must be spelt "fallthrough"`,
		"rules: 5, fallThrough: {}":                 `"fallThrough" must be spelt "fallthrough"`,
		"off_variation: 0":                          `"off_variation" must be spelt "offVariation"`,
		"prereqs: []":                               `"prereqs" must be spelt "prerequisites"`,
		"On: true":                                  `"On" must be spelt "on"`,
		"rules: [7, {clauses: [{attribte: name}]}]": `"rules[1].clauses[0].attribte" must be spelt "attribute"`,
		"fallthrough: {rollout: {variations: [{wieght: 100}]}}": `"fallthrough.rollout.variations[0].wieght" must be spelt "weight"`,
	} {
		_, err := read(t, 0, fmt.Sprintf("flags:\n  a: {%s}", fields))
		require.ErrorContains(t, err, `line 2: "a" in "flags" is refused: `+want)
	}
}

func TestOtherUnknownFieldsAreAccepted(t *testing.T) {
	// Each is tried at every depth, where no known field is present to excuse it.
	const everywhere = `{"flags": {"a": {@, "prerequisites": [{@}], "targets": [{@}], "migration": {@}, "clientSideAvailability": {@},
		"rules": [{@, "clauses": [{@}], "rollout": {@, "variations": [{@}]}}]}, "b": {@}, "c": {"fallthrough": {@}, "rules": [{@}]}},
		"segments": {"a": {@}, "b": {"includedContexts": [{@}], "rules": [{@}]}}}`
	for name := range strings.FieldsSeq(`sel ref _id _version name description tags archived temporary lastModified creationDate
		experimentAllocation variationId unboundedMetadata x-fallthru`) {
		_, err := read(t, 0, strings.ReplaceAll(everywhere, "@", fmt.Sprintf("%q: 1", name)))
		require.NoError(t, err, name)
	}
	_, err := read(t, 0, "flags: {a: {fallthru: 1, fallthrough: {variation: 0}, rule: 1, rules: null}}")
	require.NoError(t, err)
}
