package file_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// read gives files of these contents, named 1.txt and so on, to a source.
func read(t *testing.T, maxBytes int64, contents ...string) (*pipeline.ChangeSet, error) {
	return readWith(t, file.Config{MaxBytes: maxBytes}, contents...)
}

func readWith(t *testing.T, cfg file.Config, contents ...string) (*pipeline.ChangeSet, error) {
	dir := t.TempDir()
	for i, content := range contents {
		cfg.Paths = append(cfg.Paths, filepath.Join(dir, fmt.Sprint(i+1, ".txt")))
		save(t, cfg.Paths[i], content)
	}
	a := start(t, cfg)
	defer a.Stop()
	r := a.Next()
	return r.Data, r.Err
}

// describe is [testkit.Describe] without the key inside each object, or its empty fields.
func describe(set *pipeline.ChangeSet) string {
	if set == nil {
		return testkit.Describe(nil)
	}
	brief := pipeline.ChangeSet{Intent: set.Intent}
	for _, c := range set.Changes {
		var fields map[string]json.RawMessage
		if json.Unmarshal(c.Object, &fields) == nil {
			maps.DeleteFunc(fields, func(name string, value json.RawMessage) bool {
				return name == "key" || slices.Contains([]string{"[]", "{}", `""`, "false", "null", "0"}, string(value))
			})
			c.Object, _ = jsonv2.Marshal(fields, jsonv2.Deterministic(true))
		}
		brief.Changes = append(brief.Changes, c)
	}
	return testkit.Describe(&brief)
}

func valueFlag(key, value string) string {
	return fmt.Sprintf(`flag/%s:1={"fallthrough":{"variation":0},"variations":[%s],"version":1}`, key, value)
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		inJSON = "{\n\t\"flags\": {\"a\": {\"on\": true, \"version\": 3}, \"gone\": null},\n\t\"flagValues\": {\"b\": \"caf\\u00e9\"},\n" +
			"\t\"segments\": {\"a\": {\"included\": [\"x\"]}}, \"$comment\": [1]\n}\n"
		inYAML = "# Our flags\nshared: &on {on: true}\nflags:\n  a:\n    <<: *on\n  gone: ~\nflagValues:\n  b: café # note\nsegments:\n  a:\n    included:\n    - x\n"
	)
	for text, a := range map[string]string{inJSON: `3={"on":true,"version":3}`, inYAML: `0={"on":true}`} {
		for name, content := range map[string]string{
			"clean": text, "a BOM": "\uFEFF" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "CR": strings.ReplaceAll(text, "\n", "\r"),
			"UTF-16LE": inUTF16(text, binary.LittleEndian), "UTF-16BE": inUTF16(text, binary.BigEndian),
			"no last newline": strings.TrimSpace(text), "blank lines": "\n \n" + text + "\n\n",
			"document marks": "---\n" + text + "---\n", "capitals": strings.Replace(text, "flagValues", "FlagValues", 1),
		} {
			set, err := read(t, 0, content)
			require.NoError(t, err, name)
			assert.Equal(t, "full flag/a:"+a+" "+valueFlag("b", `"café"`)+` segment/a:0={"included":["x"]}`, describe(set), name)
		}
	}
}

func TestYAMLIsTakenAsTyped(t *testing.T) {
	for _, key := range []string{"on", "no", "2024", "1.10", "007", "null", "2024-01-02"} {
		set, err := read(t, 0, "flagValues:\n  "+key+": true")
		require.NoError(t, err)
		assert.Equal(t, "full "+valueFlag(key, "true"), describe(set))
	}
	for typed, want := range map[string]string{
		"2024-01-02": `"2024-01-02"`, "2024-01-02T03:04:05Z": `"2024-01-02T03:04:05Z"`, "12:30": `"12:30"`, "1.2.3": `"1.2.3"`, ".": `"."`,
		"123456789012345678901234567890": "123456789012345678901234567890", "1.10": "1.10", "+.5": "0.5", "-1_000.": "-1000", "1e3": "1e3", "0x1F": "31",
		"False": "false", "~": "null", `"no"`: `"no"`, "'007'": `"007"`, "!!str 5": `"5"`, `!!int "5"`: "5", "|\n    two\n    lines": `"two\nlines"`,
		"[&x {k: 1, j: 1}, {<<: [*x, {m: 3}], j: 2}, *x]": `[{"j":1,"k":1},{"j":2,"k":1,"m":3},{"j":1,"k":1}]`,
		"{<<: {a: 1}, <<: {b: 2}}":                        `{"a":1,"b":2}`, "[&n 1.50, *n, {*n : null}, <<]": `[1.50,1.50,{"1.50":null},"<<"]`,
		"12345678901234567890123abc": `"12345678901234567890123abc"`, `"\xff1"`: `"ÿ1"`,
	} {
		set, err := read(t, 0, "flagValues:\n  a: "+typed)
		require.NoError(t, err, typed)
		assert.Equal(t, "full "+valueFlag("a", want), describe(set))
	}
}

func TestAnErrorNamesTheFileAndTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                                           "the file is empty",
		"# only a comment":                           "the file is empty",
		"x-shared: &shared {on: true}":               "the file is empty",
		"a: true":                                    `the file has no "flags"`,
		`{"a": true}`:                                `the file has no "flags"`,
		"flags:\n  a: {version: 1, on:true}":         `line 2: "on:true" has no value`,
		"flagValues:\n  a: {limit: 1,000}":           `line 2: "000" has no value`,
		"flagValues:\n  a: false,":                   `line 2: "false," is text, not a boolean`,
		"flagValues:\n  a: false  // why":            `line 2: "false  // why" is text, not a boolean`,
		"flagValues:\n  a: true\u200b":               `line 2: "true\u200b" is text, not a boolean`,
		"flagValues:\n  a: false\n    b:50":          `line 2: "false b:50" is text, not a boolean`,
		"[1]":                                        "line 1: the file must map",
		"flags: {}\nflag_values: {}":                 `line 2: the section "flag_values" should be spelt "flagValues"`,
		"{\n\"flag\": {}}":                           `line 2: the section "flag" should be spelt "flags"`,
		"flags: {}\nsegmnts: {}":                     `line 2: the section "segmnts" should be spelt "segments"`,
		"flags:\nsegmnts: {}":                        `line 2: the section "segmnts" should be spelt "segments"`,
		"falgs: {}":                                  `line 1: the section "falgs" should be spelt "flags"`,
		"flags: [a]":                                 `line 1: "flags" must map keys to values`,
		"{\n\"flags\": []}":                          `line 2: "flags" must map keys to values`,
		"flags:\n  a: true":                          `line 2: "a" in "flags" must be an object`,
		"{\"flags\": {\n\"a/b\": 1}}":                `line 2: "a/b" in "flags" must be an object`,
		"{\"flags\": {\n\"a\": {},\n}}":              "line 3: not valid JSON: remove the comma",
		`{"flags": {"a": {"on": true,}}}`:            "line 1: not valid JSON: remove the comma",
		`{"flags": {},}`:                             "line 1: not valid JSON: remove the comma",
		"{\"flags\": {\n// a comment\n}}":            "line 2: not valid JSON",
		"{\n// a comment\n\"flags\": {}}":            "line 2: not valid JSON",
		"// ours\n{\n\"flags\": {}}":                 "line 1: not valid JSON: it has no comments",
		`{"flagValues": {"a": ture}}`:                "line 1: not valid JSON",
		"{\"flags\": {}}\n{}":                        "line 2: not valid JSON",
		"{\"flags\": {\n":                            "line 2: not valid JSON",
		"{\"flags\": {\"a\": {},\n\"a\": {}}}":       `line 2: the key "a" is there twice`,
		"flagValues:\n  a: 1\n  'a': 2":              `line 3: the key "a" is also on line 2`,
		"flags:\n  a: {}\nflagValues:\n  a: 1":       `line 2: "a" in "flags" is also in`,
		"flagValues:\n\ta: 1":                        "line 2: indented with a tab",
		"```json\n{}\n```":                           "line 1: a Markdown fence",
		"{flagValues: {\n// ours\na: 1}}":            `line 2: "// ours a" is no key`,
		"flagValues:\n  // a: 1":                     `line 2: "// a" is no key`,
		"flagValues:\n  a:\u00a01\n  b: 2":           "line 2: a no-break space",
		"flags: {}\nflagValues:\n\u00a0\u00a0a: 1":   "line 3: a no-break space",
		"flagValues:\n  a: 1\n\u00a0\u00a0b: 1":      "line 3: a no-break space",
		"flagValues:\n  a:\u00a01":                   "line 2: a no-break space",
		"flagValues:\n  a: \u00a0false":              "line 2: a no-break space",
		"flagValues:\n  a: 50\u00a0":                 "line 2: a no-break space",
		"{\"flags\":\n\u00a0{}}":                     "line 2: not valid JSON: a no-break space",
		"flagValues:\n  a: 1\n\tb: 2":                "line 3: indented with a tab",
		"flags: {}\nflagValues:\na: 1":               `line 3: "a" is not indented`,
		"flags:\n  a: {version: '3'}":                `line 2: "a" in "flags" must have a whole number as its version`,
		"flags:\n  a: {version: 3.5}":                `line 2: "a" in "flags" must have a whole number as its version`,
		"flagValues:\n  a: *nowhere":                 "line 2: not valid YAML",
		"flagValues:\n  a: 1\n  b:":                  `line 3: "b" has no value`,
		"flagValues:\n  a: yes":                      "line 2: yes could be a boolean or text",
		"x-a: &a [N]\nflagValues:\n  a: *a":          "line 1: N could be a boolean or text",
		"flagValues:\n  a: 123e4567":                 `line 2: "123e4567" could be a number or text`,
		"flagValues:\n  a: 0x10000000000000000":      `line 2: "0x10000000000000000" could be a number or text`,
		"flagValues:\n  a: [0123]":                   `line 2: "0123" could be a number or text`,
		"flagValues:\n  a: 089":                      `line 2: "089" could be a number or text`,
		"flagValues:\n  a: -.inf":                    `line 2: "-.inf" could be a number or text`,
		"flagValues:\n  a: .NaN":                     `line 2: ".NaN" could be a number or text`,
		"flagValues:\n  a: !secret x":                `line 2: the tag "!secret"`,
		"flagValues:\n  a: !join [x]":                `line 2: the tag "!join"`,
		"flagValues:\n  a: !!int x":                  `line 2: the tag "!!int"`,
		"flagValues:\n  [a]: 1":                      "line 2: a key must be plain text",
		"flagValues:\n  <<: 1":                       "line 2: not valid YAML",
		"flagValues:\n  a: &a [*a]":                  "line 2: an anchor contains itself",
		"\xff\xfe{\x00\n\x00}":                       "line 2: not plain UTF-8 text: save the file as UTF-8",
		"flagValues:\n  a: caf\xe9":                  "line 2: not plain UTF-8 text: save the file as UTF-8",
		"\uFEFF{\"flagValues\":\n{\"a\": \"\xe9\"}}": "line 2: not plain UTF-8 text: save the file as UTF-8",
		"f\x00l\x00a\x00g\x00":                       "binary data",
		"flags: {}\n---\nflagValues:\n  a: 1\n":      "line 3: a second YAML document",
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
	assert.Equal(t, "full "+valueFlag("a", "1")+" segment/a:0={}", describe(set))

	_, err = read(t, 0, "flagValues: {a: 1}", "\n"+`{"flags": {"a": {}}}`)
	require.Error(t, err)
	assert.Regexp(t, `2\.txt: .*line 2: "a" .*1\.txt, line 1`, err.Error())
}

func TestTheFirstFileCanWin(t *testing.T) {
	layered := file.Config{FirstWins: true, Optional: true}
	set, err := readWith(t, layered, "", "flagValues: {a: local}\nflags: {gone: null}", `{"flags": {"a": {}, "b": {"variations": [1], "offVariation": 0}, "gone": {}}, "segments": {"a": {}}}`)
	require.NoError(t, err)
	assert.Equal(t, "full "+valueFlag("a", `"local"`)+" flag/b:0={\"variations\":[1]} segment/a:0={}", describe(set))

	_, err = readWith(t, layered, "flagValues: {a: 1}\nflags: {a: {}}")
	require.ErrorContains(t, err, "is also in", "one file may not have a key twice")
}

func TestAcceptedForms(t *testing.T) {
	oneFlag := "full " + valueFlag("a", "true")
	for content, want := range map[string]string{
		"{flagValues: {a: true}}":                                        oneFlag,
		"{\n  # ours\n  flagValues: {a: true},\n}":                       oneFlag,
		"x-flags: &x {a: true}\nflagValues: *x":                          oneFlag,
		".segments: &s {s: {}}\nsegments: {<<: *s}":                      "full segment/s:0={}",
		"x-all: &all {flagValues: {a: true}}\n<<: *all":                  oneFlag,
		"about: {reviewed: yes, id: !ticket 007}\nflagValues: {a: true}": oneFlag,
		"flags:\n#  b: {}\nx-notes: none\nflagValues: {a: true}":         oneFlag,
		"flags:\n#  b: {}\nshared: &yes true\nflagValues: {a: *yes}":     oneFlag,
		"{}":                         "full",
		"flagValues:\n  # a: true\n": "full",
		`{"flags": {"a": {"version": 3.0, "offVariation": 1e0}}}`: `full flag/a:3={"offVariation":1,"version":3}`,
		"flagValues: {a: 5\u00a0km}":                              "full " + valueFlag("a", "\"5\u00a0km\""),
		`{"flags": null}`:                                         "full",
		`{"flags": {"a": {"deleted": true}}}`:                     "full",
		`{"flags": {"a": {"Edition": "x", "b": "\ud800"}}}`:       `full flag/a:0={"Edition":"x","b":"�"}`,
	} {
		set, err := read(t, 0, content)
		require.NoError(t, err, content)
		assert.Equal(t, want, describe(set), content)
	}
}

func TestBinaryDataIsNotToldToChangeItsEncoding(t *testing.T) {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	_, err := compressor.Write([]byte("flags: {}"))
	require.NoError(t, errors.Join(err, compressor.Close()))
	caches, err := filepath.Glob("../../internal/cache/testdata/*.cache")
	require.NoError(t, err)
	require.NotEmpty(t, caches)
	cache, err := os.ReadFile(caches[0])
	require.NoError(t, err)

	for _, content := range [][]byte{archive.Bytes(), cache} {
		_, err := read(t, 0, string(content))
		require.ErrorContains(t, err, "binary data")
		assert.NotContains(t, err.Error(), "UTF-8")
	}
}

func TestTheSizeLimit(t *testing.T) {
	const small = "flagValues: {a: 1}"
	_, err := read(t, int64(len(small)), small)
	require.NoError(t, err)
	_, err = read(t, int64(len(small)+5), small, "flags: {}")
	require.ErrorContains(t, err, "2.txt: invalid flag data: larger than the limit of 23 bytes")

	repeated := "x-a: &a " + strings.Repeat("x", 100) + "\nflagValues: {a: [*a, *a, *a]}"
	_, err = read(t, 400, repeated)
	require.NoError(t, err)
	_, err = read(t, 300, repeated)
	require.ErrorContains(t, err, "with its aliases expanded the data is larger than the limit")

	for _, deep := range []string{`{"flagValues": {"a": %s}}`, "flagValues:\n  a: %s"} {
		_, err = read(t, 0, fmt.Sprintf(deep, strings.Repeat("[", 10_001)+strings.Repeat("]", 10_001)))
		require.ErrorContains(t, err, "depth")
	}
}
