package file_test

import (
	"path/filepath"
	"testing"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	"github.com/launchdarkly/go-sdk-common/v3/ldlog"
	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/ldfiledata"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

const (
	refused = "the file is refused"
	absent  = "no such flag"
)

// evaluate returns what a client with that data source serves for the key.
func evaluate(cfg ld.Config, key string) string {
	cfg.Events, cfg.Logging, cfg.DiagnosticOptOut = ldcomponents.NoEvents(), ldcomponents.Logging().MinLevel(ldlog.None).LogDataSourceOutageAsErrorAfter(0), true
	client, err := ld.MakeCustomClient("no-key", cfg, testkit.Patience)
	defer func() { _ = client.Close() }()
	if err != nil {
		return refused
	}
	value, err := client.JSONVariation(key, ldcontext.New("ada"), ldvalue.Null())
	if err != nil {
		return absent
	}
	return value.JSONString()
}

// These are the differences from the official file source. docs/files.md names those that raise no error.
func TestWhereTheOfficialSourceDiffers(t *testing.T) {
	const rest = "variations: [served-on, served-off], offVariation: 1, fallthrough: {variation: 0}"
	for _, c := range []struct{ content, key, official, ours string }{
		{"flags:\n  a: {on: true, " + rest + "}", "a", `"served-off"`, `"served-on"`},
		{"flags:\n  a: {'on': true, " + rest + "}", "a", `"served-on"`, `"served-on"`},
		{"flagValues: {no: 1}", "no", absent, "1"},
		{"flagValues: {no: 1}", "false", "1", absent},
		{"flagValues: {1.10: 1}", "1.1", "1", absent},
		{"flagValues: {007: 1}", "7", "1", absent},
		{"flagValues: {a: {y: 1}}", "a", `{"true":1}`, `{"y":1}`},
		{"flagValues: {a: yes}", "a", "true", refused},
		{"flagValues: {a: 0123}", "a", "83", refused},
		{"flagValues: {a: 123e4567}", "a", `"123e4567"`, refused},
		{"flagValues: {a: !secret x}", "a", `"x"`, refused},
		{"flagValues: {a: 2024-01-02}", "a", `"2024-01-02"`, `"2024-01-02"`},
		{"flagValues:\n  a:", "a", "null", refused},
		{"flagValues: {a: 1, a: 2}", "a", "2", refused},
		{`{"flagValues": {"a": 1, "a": 2}}`, "a", "2", refused},
		{"x-base: &base {a: base}\nflagValues: {a: own, <<: *base}", "a", `"base"`, `"own"`},
		{"", "a", absent, refused},
		{"a: 1", "a", absent, refused},
		{"flagValue: {a: 1}", "a", absent, refused},
		{"flagValues:\na: 1", "a", absent, refused},
		{"flagValues: {a: 1}\n---\nflagValues: {b: 1}", "a", "1", refused},
		{"flags:\n  a: {version: 3.0, " + rest + "}", "a", `"served-off"`, `"served-off"`},
		{"{flagValues: {a: 1}}", "a", refused, "1"},
		{"flagValues: {a: 1}\nflags:\n  b: {variations: 5}", "a", refused, "1"},
		{`{"flags": {"a": {"deleted": true, "variations": [1], "offVariation": 0}}}`, "a", "1", absent},
	} {
		path := filepath.Join(t.TempDir(), "flags")
		save(t, path, c.content)
		assert.Equal(t, c.official, evaluate(ld.Config{DataSource: ldfiledata.DataSource().FilePaths(path)}, c.key), "official: %s", c.content)

		ours := refused
		if _, err := read(t, 0, c.content); err == nil {
			source, err := file.New(file.Config{Paths: []string{path}})
			require.NoError(t, err)
			ours = evaluate(ldsdk.Custom(flagpipe.Options{}, func(flagpipe.Options) (flagpipe.Config, error) {
				return flagpipe.Config{Synchronizers: []pipeline.Source{source}}, nil
			}).Configure(ld.Config{}), c.key)
		}
		assert.Equal(t, c.ours, ours, "flagpipe: %s", c.content)
	}
}
