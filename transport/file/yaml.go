package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

const maxDepth = 10000

// A yamlParser works on the syntax tree. Decoding to Go values would turn the
// key 2024 into a number, a date into a time, and a long integer into a float.
type yamlParser struct {
	room     *budget
	sizes    map[*yaml.Node]int64 // of anchored nodes; negative while being measured
	pairs    map[*yaml.Node][]pair
	rendered map[*yaml.Node][]byte // anchored nodes, as JSON
}

type pair struct {
	key   string
	line  int
	value *yaml.Node
}

func parseYAML(ctx context.Context, text []byte, room *budget) (doc document, err error) {
	root, err := onlyDocument(ctx, text)
	if err != nil || root == nil {
		return doc, cmp.Or(err, errEmpty)
	}
	if root.Kind != yaml.MappingNode {
		return doc, errorAt(root.Line, `the file must map "flags", "flagValues" or "segments" to their contents`)
	}
	p := yamlParser{room: room, sizes: map[*yaml.Node]int64{}, pairs: map[*yaml.Node][]pair{}, rendered: map[*yaml.Node][]byte{}}
	if _, err := p.measure(root); err != nil {
		return doc, err
	}
	sections, err := p.pairsOf(root)
	for i := 0; i < len(sections) && err == nil; i++ {
		err = cmp.Or(checkIndented(sections[i:]), p.addSection(ctx, &doc, sections[i]))
	}
	return doc, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// onlyDocument returns the root of the one document that is not empty, if any.
func onlyDocument(ctx context.Context, text []byte) (root *yaml.Node, _ error) {
	source := bytes.NewReader(text)
	decoder := yaml.NewDecoder(readerFunc(func(p []byte) (int, error) {
		n, err := source.Read(p)
		return n, cmp.Or(ctx.Err(), err) // a large file takes seconds
	}))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, yamlError(err, text)
		case len(doc.Content) == 0 || isBlank(doc.Content[0]):
		case root != nil:
			return nil, errorAt(doc.Content[0].Line, "a second YAML document starts: put it in a file of its own")
		default:
			root = doc.Content[0]
		}
	}
}

func (p *yamlParser) addSection(ctx context.Context, doc *document, top pair) error {
	s, err := sectionNamed(top.key, top.line)
	doc.hasNames = true
	doc.hasSection = doc.hasSection || s != ""
	if err != nil || s == "" || top.value.ShortTag() == "!!null" {
		return err
	}
	if top.value.Kind != yaml.MappingNode {
		return notAMapping(s, top.line)
	}
	members, err := p.pairsOf(top.value)
	if err != nil {
		return err
	}
	for _, m := range members {
		if isBlank(m.value) { // as a file that was saved half way ends
			return errorAt(m.line, fmt.Sprintf("%.80q has no value: write one, or null", m.key))
		}
		value, err := p.appendJSON(nil, m.value, 0)
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		if p.room.left -= int64(len(m.key) + len(value)); p.room.left < 0 {
			return p.expandsTooFar(m.line)
		}
		doc.entries = append(doc.entries, entry{s, m.key, m.line, value})
	}
	return nil
}

// measure returns about how many bytes a node expands to, without expanding it.
// It refuses a loop of aliases, and an expansion past the limit.
func (p *yamlParser) measure(n *yaml.Node) (int64, error) {
	line := n.Line
	n = resolved(n)
	if size, known := p.sizes[n]; known {
		if size < 0 {
			return 0, errorAt(line, fmt.Sprintf("the anchor %.80q contains itself", n.Anchor))
		}
		return size, nil
	}
	if n.Anchor != "" {
		p.sizes[n] = -1
	}
	size := int64(len(n.Value)) + 1
	for _, child := range n.Content {
		childSize, err := p.measure(child)
		if err != nil {
			return 0, err
		}
		if childSize > p.room.left-size {
			return 0, p.expandsTooFar(child.Line)
		}
		size += childSize
	}
	if n.Anchor != "" {
		p.sizes[n] = size
	}
	return size, nil
}

func (p *yamlParser) expandsTooFar(line int) error {
	return errorAt(line, "with its aliases expanded the data is "+tooLarge(p.room.limit).Error())
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isBlank(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Style == 0 && n.Value == "" }

// pairsOf returns a mapping's keys as they were typed, with any << merged in.
func (p *yamlParser) pairsOf(n *yaml.Node) ([]pair, error) {
	if pairs, known := p.pairs[n]; known {
		return pairs, nil
	}
	var (
		pairs  []pair
		merged []*yaml.Node
		lines  = map[string]int{}
	)
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value, line := resolved(n.Content[i]), resolved(n.Content[i+1]), n.Content[i].Line
		switch first, twice := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, errorAt(line, "a key must be plain text")
		case key.Style == 0 && strings.HasPrefix(key.Value, noBreakSpace):
			return nil, errorAt(line, noBreakAdvice)
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case twice:
			return nil, errorAt(line, fmt.Sprintf("the key %.80q is also on line %d", key.Value, first))
		default:
			lines[key.Value] = line
			pairs = append(pairs, pair{key.Value, line, value})
		}
	}
	for _, from := range merged {
		if resolved(from).Kind != yaml.MappingNode {
			return nil, errorAt(from.Line, "<< can merge only a mapping")
		}
		inherited, err := p.pairsOf(resolved(from))
		if err != nil {
			return nil, err
		}
		for _, pair := range inherited {
			if _, overridden := lines[pair.key]; !overridden {
				lines[pair.key] = pair.line
				pairs = append(pairs, pair)
			}
		}
	}
	if n.Anchor != "" {
		p.pairs[n] = pairs
	}
	return pairs, nil
}

func (p *yamlParser) appendJSON(dst []byte, n *yaml.Node, depth int) (_ []byte, err error) {
	n = resolved(n)
	if depth > maxDepth {
		return nil, errorAt(n.Line, fmt.Sprintf("nested past the limit of %d levels", maxDepth))
	}
	start := len(dst)
	switch known := p.rendered[n]; {
	case known != nil:
		dst = append(dst, known...)
	case n.Kind == yaml.MappingNode:
		dst, err = p.appendObject(dst, n, depth)
	case n.Kind == yaml.SequenceNode:
		dst, err = p.appendArray(dst, n, depth)
	default:
		dst, err = appendScalar(dst, n)
	}
	switch {
	case err != nil:
		return nil, err
	case int64(len(dst)) > p.room.left: // escapes can make it several times what measure found
		return nil, p.expandsTooFar(n.Line)
	case n.Anchor != "":
		p.rendered[n] = dst[start:len(dst):len(dst)]
	}
	return dst, nil
}

func (p *yamlParser) appendObject(dst []byte, n *yaml.Node, depth int) ([]byte, error) {
	members, err := p.pairsOf(n)
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = p.appendJSON(append(quote(dst, m.key), ':'), m.value, depth+1); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func (p *yamlParser) appendArray(dst []byte, n *yaml.Node, depth int) (_ []byte, err error) {
	dst = append(dst, '[')
	for i, element := range n.Content {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = p.appendJSON(dst, element, depth+1); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}
