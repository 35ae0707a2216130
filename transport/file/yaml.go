package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	"go.yaml.in/yaml/v4/plugin/mergekey"
)

// yamlToJSON also returns a way to find a name's line.
func yamlToJSON(ctx context.Context, text []byte, room int64) ([]byte, func(jsontext.Pointer) int, error) {
	root, err := onlyDocument(ctx, text)
	if err != nil {
		return nil, nil, err
	}
	c := checker{lines: map[jsontext.Pointer]int{}, budget: 1<<20 + 2*min(room, 50*int64(len(text)))}
	if err := c.checkRoot(root); err != nil {
		return nil, nil, err
	}
	// The library's own checks take quadratic time over keys, and refuse a large
	// file that is mostly aliases.
	var data map[string]any
	err = root.Load(&data, yaml.WithUniqueKeys(false), yaml.WithPlugin(mergekey.New(mergekey.WithMultiple("combine"))),
		yaml.WithPlugin(loaderlimits.New(loaderlimits.AliasFunc(func(int, int) error { return ctx.Err() }))))
	if err != nil {
		return nil, nil, yamlError(err, text)
	}
	converted, err := json.Marshal(data, json.Deterministic(true), json.WithMarshalers(exactNumbers))
	if c.hasAliases && int64(len(converted)) > room {
		err = errExpands
	}
	return converted, func(name jsontext.Pointer) int { return c.lines[name] }, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// onlyDocument returns the root of the one document that is not empty.
func onlyDocument(ctx context.Context, text []byte) (root *yaml.Node, _ error) {
	source := bytes.NewReader(text)
	decoder := yaml.NewDecoder(readerFunc(func(p []byte) (int, error) {
		n, err := source.Read(p)
		return n, cmp.Or(ctx.Err(), err) // a large file takes seconds
	}))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errEmpty
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, cmp.Or(ctx.Err(), yamlError(err, text))
		case len(doc.Content) == 0 || isBlank(doc.Content[0]):
		case root != nil:
			return nil, errorAt(doc.Content[0].Line, "a second YAML document starts: put it in a file of its own")
		default:
			root = doc.Content[0]
		}
	}
}

// yamlError quotes the line and the one before, unless it can name their fault.
func yamlError(err error, text []byte) error {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	if load.Stage == yaml.ReaderStage {
		return notText(text, lastLine(text[:min(load.Mark.Index, len(text))]))
	}
	lines := bytes.SplitN(text, []byte("\n"), load.Mark.Line+1)
	end := min(load.Mark.Line, len(lines))
	start := max(end-2, 0)
	for i := end - 1; i >= start; i-- {
		switch {
		case bytes.HasPrefix(lines[i], []byte("```")):
			return errorAt(i+1, "a Markdown fence: remove the lines that start with ```")
		case tabIndent.Match(lines[i]):
			return errorAt(i+1, "indented with a tab: YAML needs spaces")
		case strayNoBreak.Match(lines[i]):
			return errorAt(i+1, "%w", errNoBreakSpace)
		}
	}
	return errorAt(load.Mark.Line, "not valid YAML: %s, near %.40q", load.Message, lines[start:end])
}
