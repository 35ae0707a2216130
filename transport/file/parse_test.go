package file_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/flagpipe/flagpipe/internal/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// read gives files of these contents, named 1.txt and so on, to a source.
func read(t *testing.T, maxBytes int64, contents ...string) (*pipeline.ChangeSet, error) {
	dir, cfg := t.TempDir(), file.Config{MaxBytes: maxBytes}
	for i, content := range contents {
		cfg.Paths = append(cfg.Paths, filepath.Join(dir, fmt.Sprint(i+1, ".txt")))
		save(t, cfg.Paths[i], content)
	}
	a := start(t, cfg)
	defer a.Stop()
	r := a.Next()
	return r.Data, r.Err
}

func valueFlag(key, value string) string {
	return fmt.Sprintf(`flag/%s:1={"key":%[1]q,"version":1,"on":false,"variations":[%s],"offVariation":0,"fallthrough":{"variation":0}}`, key, value)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		inJSON = "{\n\t\"flags\": {\"a\": {\"on\": true, \"version\": 3}, \"gone\": null},\n\t\"flagValues\": {\"b\": \"caf\\u00e9\"},\n" +
			"\t\"segments\": {\"a\": {\"included\": [\"x\"]}}, \"$comment\": [1]\n}\n"
		inYAML = "# Our flags\nshared: &on {on: true}\nflags:\n  a:\n    <<: *on\n  gone: ~\nflagValues:\n  b: café # note\nsegments:\n  a:\n    included:\n    - x\n"
	)
	for text, a := range map[string]string{inJSON: `3={"on":true,"version":3}`, inYAML: `0={"on":true}`} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for name, content := range map[string]string{
			"clean": text, "a BOM": "\uFEFF" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "CR": strings.ReplaceAll(text, "\n", "\r"),
			"UTF-16": utf16, "no last newline": strings.TrimSpace(text), "blank lines": "\n \n" + text + "\n\n",
			"document marks": "---\n" + text + "---\n", "capitals": strings.Replace(text, "flagValues", "FlagValues", 1),
		} {
			set, err := read(t, 0, content)
			require.NoError(t, err, name)
			assert.Equal(t, "full flag/a:"+a+" "+valueFlag("b", `"café"`)+` segment/a:0={"included":["x"]}`, testkit.Describe(set), name)
		}
	}
}

func TestYAMLIsTakenAsTyped(t *testing.T) {
	for _, key := range []string{"on", "no", "2024", "1.10", "007", "null", "2024-01-02"} {
		set, err := read(t, 0, "flagValues:\n  "+key+": true")
		require.NoError(t, err)
		assert.Equal(t, "full "+valueFlag(key, "true"), testkit.Describe(set))
	}
	for typed, want := range map[string]string{
		"2024-01-02": `"2024-01-02"`, "2024-01-02T03:04:05Z": `"2024-01-02T03:04:05Z"`, "12:30": `"12:30"`, "1.2.3": `"1.2.3"`, ".": `"."`,
		"123456789012345678901234567890": "123456789012345678901234567890", "1.10": "1.10", "+.5": "0.5", "-1_000.": "-1000.0", "1e3": "1e3", "0x1F": "31",
		"False": "false", "~": "null", `"no"`: `"no"`, "'007'": `"007"`, "!!str 5": `"5"`, `!!int "5"`: "5", "|\n    two\n    lines": `"two\nlines"`,
		"[&x {k: 1, j: 1}, {<<: [*x, {m: 3}], j: 2}, *x]": `[{"k":1,"j":1},{"j":2,"k":1,"m":3},{"k":1,"j":1}]`,
	} {
		set, err := read(t, 0, "flagValues:\n  a: "+typed)
		require.NoError(t, err, typed)
		assert.Equal(t, "full "+valueFlag("a", want), testkit.Describe(set))
	}
}

func TestAnErrorNamesTheFileAndTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                                         "the file is empty",
		"# only a comment":                         "the file is empty, or all comments",
		"a: true":                                  `the file has no "flags"`,
		"[1]":                                      "line 1: the file must map",
		"flags: {}\nflag_values: {}":               `line 2: the section "flag_values" should be spelt "flagValues"`,
		"{\n\"flag\": {}}":                         `line 2: the section "flag" should be spelt "flags"`,
		"flags: {}\nsegmnts: {}":                   `line 2: the section "segmnts" should be spelt "segments"`,
		"falgs: {}":                                `line 1: the section "falgs" should be spelt "flags"`,
		"flags: [a]":                               `line 1: "flags" must map keys to values`,
		"{\n\"flags\": []}":                        `line 2: "flags" must map keys to values`,
		"flags:\n  a: true":                        `line 2: "a" in "flags" must be an object`,
		"{\"flags\": {\n\"a\": {},\n}}":            "line 2: not valid JSON",
		"{\"flags\": {\n// a comment\n}}":          "line 2: not valid JSON",
		"{\"flags\": {}}\n{}":                      "line 2: more follows",
		"{\"flags\": {\"a\": {},\n\"a\": {}}}":     `line 2: the key "a" is there twice`,
		"flagValues:\n  a: 1\n  a: 2":              `line 3: the key "a" is also on line 2`,
		"flags:\n  a: {}\nflagValues:\n  a: 1":     `line 4: the key "a" in "flagValues" is also in "flags" of`,
		"flagValues:\n\ta: 1":                      "line 2: not valid YAML: indent with spaces, not tabs",
		"```json\n{}\n```":                         "line 1: not valid YAML: remove the Markdown fence",
		"// ours\n{\n\"flags\": {}}":               "line 1: not valid YAML: // starts no comment",
		"flagValues:\n  a:\u00a01\n  b: 2":         "line 2: not valid YAML: replace the no-break space",
		"flags: {}\nflagValues:\n\u00a0\u00a0a: 1": "line 3: replace the no-break space",
		"flags: {}\nflagValues:\na: 1":             `line 3: "a" is not indented under the empty "flagValues"`,
		"flags:\n  a: {version: '3'}":              `line 2: the version of "a" must be a whole number`,
		"flagValues:\n  a: *nowhere":               "line 2: not valid YAML",
		"flagValues:\n  a: 1\n  b:":                `line 3: "b" has no value`,
		"flagValues:\n  a: yes":                    "line 2: yes could be a boolean or text",
		"flagValues:\n  a: N":                      "line 2: N could be a boolean or text",
		"flagValues:\n  a: 123e4567":               "line 2: 123e4567 could be a huge number or text",
		"flagValues:\n  a: 0x10000000000000000":    "line 2: 0x10000000000000000 could be a huge number or text",
		"flagValues:\n  a: [0123]":                 "line 2: 0123 could be octal",
		"flagValues:\n  a: -.inf":                  "line 2: -.inf is not a number that JSON has",
		"flagValues:\n  a: !secret x":              `line 2: the tag "!secret"`,
		"flagValues:\n  [a]: 1":                    "line 2: a key must be plain text",
		"flagValues:\n  <<: 1":                     "line 2: << can merge only a mapping",
		"flagValues:\n  a: &a [*a]":                `line 2: the anchor "a" contains itself`,
		"flagValues:\n  a: caf\xe9":                "line 2: not UTF-8 text",
		"flags: {}\n---\nflagValues:\n  a: 1\n":    "line 3: a second YAML document",
	} {
		set, err := read(t, 0, content)
		require.ErrorIs(t, err, pipeline.ErrInvalidData, content)
		require.ErrorContains(t, err, "1.txt: invalid flag data: "+want, content)
		assert.Nil(t, set)
	}
}

func TestSeveralFiles(t *testing.T) {
	set, err := read(t, 0, "flagValues: {a: 1}", `{"segments": {"a": {}}}`, "flags: {}")
	require.NoError(t, err)
	assert.Equal(t, "full "+valueFlag("a", "1")+" segment/a:0={}", testkit.Describe(set))

	_, err = read(t, 0, "flagValues: {a: 1}", "\n"+`{"flags": {"a": {}}}`)
	require.Error(t, err)
	assert.Regexp(t, `2\.txt: .*line 2: the key "a" .*1\.txt, line 1`, err.Error())
}

func TestTheSizeLimit(t *testing.T) {
	const small = "flagValues: {a: 1}"
	_, err := read(t, int64(len(small)), small)
	require.NoError(t, err)
	_, err = read(t, int64(len(small)+5), small, "flags: {}")
	require.ErrorContains(t, err, "2.txt: invalid flag data: larger than the limit of 23 bytes")

	doubling := "flagValues:\n  k0: &k0 [x]\n"
	for i := 1; i < 100; i++ {
		doubling += fmt.Sprintf("  k%d: &k%[1]d [*k%d, *k%[2]d]\n", i, i-1)
	}
	_, err = read(t, 0, doubling)
	require.ErrorContains(t, err, "with its aliases expanded the data is larger than the limit of 268435456 bytes")

	for _, deep := range []string{`{"flagValues": {"a": %s}}`, "flagValues:\n  a: %s"} {
		_, err = read(t, 0, fmt.Sprintf(deep, strings.Repeat("[", 10_001)+strings.Repeat("]", 10_001)))
		require.ErrorContains(t, err, "depth")
	}
}
