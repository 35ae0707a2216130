package file

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/flagpipe/flagpipe/internal/schema"
)

// This file refuses YAML that could be read two ways, and tags the rest so that
// the library keeps keys, dates and digits as they were typed.

const (
	maxDepth = 10000
	// numberMark tags a number as text, so that the library does not round it. No UTF-8 has this byte.
	numberMark = "\xff"
)

var (
	errExpands = errors.New("with its aliases expanded the data is larger than the limit: MaxBytes, or about 100 times the file")

	knownTags   = []string{"!!str", "!!timestamp", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!merge"}
	oldBooleans = strings.Fields("y Y n N yes Yes YES no No NO on On ON off Off OFF")
	oddNumber   = regexp.MustCompile(`^[-+]?(?:0_*[0-9]|\.(?i:inf|nan))`)
	// A comma, a comment in another style, an unseen space or the next line has stuck to it.
	nearBoolean = regexp.MustCompile(`^(?i:true|false)(?:[,;]|\s*//.*|\x{200b}+|\s+\S+:\S+)$`)
	tabIndent   = regexp.MustCompile(`^ *\t\s*\S`)
	// A no-break space is text to YAML. Anywhere but between two words, it was meant as a space.
	strayNoBreak = regexp.MustCompile(`(?:^|[\s:])\x{a0}|\x{a0}(?:$|#)`)
	otherBase    = regexp.MustCompile(`^[-+]?0(?:x[0-9a-fA-F]+|o[0-7]+|b[01]+)$`)

	exactNumbers = json.MarshalToFunc(func(out *jsontext.Encoder, text string) error {
		if digits, marked := strings.CutPrefix(text, numberMark); marked {
			return out.WriteValue(jsontext.Value(digits))
		}
		return out.WriteToken(jsontext.String(text))
	})
)

// A checker walks the file as it is with its aliases expanded.
type checker struct {
	lines      map[jsontext.Pointer]int // of top-level names, and the keys under them
	budget     int64                    // about the bytes that may still be walked
	hasAliases bool
}

// A position is where a node stands in the expanded file.
type position struct {
	name          jsontext.Pointer // down to a section's key
	depth, merges int64
}

func (c *checker) checkRoot(root *yaml.Node) error {
	if root.Kind != yaml.MappingNode {
		return cmp.Or(checkSpaces(root), errorAt(root.Line, `the file must map "flags", "flagValues" or "segments" to their contents`))
	}
	afterEmptySection := false
	for i := 0; i < len(root.Content); i += 2 {
		name, value := root.Content[i], root.Content[i+1]
		if err := checkSpaces(name); err != nil {
			return err
		}
		section, err := sectionNamed(name.Value)
		if section == "" && name.Tag != "!!merge" && name.Value != recordName {
			if afterEmptySection && err == nil && value.Anchor == "" && !schema.IsAside(name.Value) {
				return errorAt(name.Line, "%.80q is not indented, with spaces, under the empty section before it", name.Value)
			}
			root.Content[i+1] = &yaml.Node{} // ignored, but for what aliases refer to
		}
		afterEmptySection = section != "" && isBlank(value)
	}
	return c.check(root, position{})
}

func (c *checker) check(n *yaml.Node, at position) error {
	c.hasAliases = c.hasAliases || n.Alias != nil
	n = cmp.Or(n.Alias, n)
	c.budget -= int64(len(n.Value)) + 4 + 8*at.merges // the library copies a node for each merge above it
	switch at.depth++; {
	case c.budget < 0:
		return errorAt(n.Line, "%w", errExpands)
	case at.depth > maxDepth:
		return errorAt(n.Line, "an anchor contains itself, or the depth is over %d", maxDepth)
	case n.Style&yaml.TaggedStyle != 0 && (!slices.Contains(knownTags, n.Tag) || n.Kind == yaml.ScalarNode && n.Decode(new(string)) != nil):
		return errorAt(n.Line, "the tag %.40q has no meaning here", n.Tag)
	case n.Kind == yaml.ScalarNode:
		return cmp.Or(checkSpaces(n), checkScalar(n))
	case n.Kind == yaml.MappingNode:
		return c.checkMapping(n, at)
	}
	for _, element := range n.Content {
		if err := c.check(element, at); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkMapping(n *yaml.Node, at position) error {
	seen := map[string]int{}
	level := strings.Count(string(at.name), "/") // 0 for the file, 1 for a section, 2 below
	for i := 0; i < len(n.Content); i += 2 {
		key, value, line := cmp.Or(n.Content[i].Alias, n.Content[i]), n.Content[i+1], n.Content[i].Line
		member := at
		c.budget -= int64(len(key.Value))
		switch {
		case key.Tag == "!!merge":
			member.merges++
		case key.Kind != yaml.ScalarNode:
			return errorAt(line, "a key must be plain text")
		case checkSpaces(key) != nil:
			return checkSpaces(key)
		case key.Style == 0 && strings.HasPrefix(key.Value, "//") && strings.Contains(key.Value, " "):
			return errorAt(line, "%.80q is no key: start a comment with #", key.Value)
		case seen[key.Value] != 0:
			return errorAt(line, "the key %.80q is also on line %d", key.Value, seen[key.Value])
		case n.Style&yaml.FlowStyle != 0 && key.Style == 0 && isBlank(value) && (strings.Contains(key.Value, ":") || strings.Trim(key.Value, "0123456789") == ""):
			return errorAt(line, "%.80q has no value: put a space after a colon, and no comma in a number", key.Value)
		case level == 1 && isBlank(value): // as a file that was saved half way ends
			return errorAt(line, "%.80q has no value: write one, or null", key.Value)
		default:
			seen[key.Value] = line
			if key.Tag != "!!str" || key.Anchor != "" {
				n.Content[i] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.TrimPrefix(key.Value, numberMark), Line: line}
			}
			if level < 2 {
				member.name = at.name.AppendToken(key.Value)
				c.lines[member.name] = line
			}
		}
		if err := c.check(value, member); err != nil {
			return err
		}
	}
	return nil
}

func checkSpaces(n *yaml.Node) error {
	if n.Style == 0 && strings.Contains(n.Value, noBreakSpace) && strayNoBreak.MatchString(n.Value) {
		return errorAt(n.Line, "%w", errNoBreakSpace)
	}
	return nil
}

// checkScalar refuses what versions of YAML disagree on, and what is more likely
// a hash or an address than a number.
func checkScalar(n *yaml.Node) error {
	digits := strings.TrimPrefix(strings.ReplaceAll(n.Value, "_", ""), "+")
	switch bareText := n.Tag == "!!str" && n.Style == 0; {
	case bareText && slices.Contains(oldBooleans, n.Value):
		return errorAt(n.Line, "%s could be a boolean or text: write true or false, or put it in quotes", n.Value)
	case bareText && nearBoolean.MatchString(n.Value):
		return errorAt(n.Line, "%+.40q is text, not a boolean: remove what follows the word, or put it all in quotes", n.Value)
	case bareText && strings.IndexAny(digits, "-.0123456789") == 0 && isHuge(digits), (n.Tag == "!!int" || n.Tag == "!!float") && len(n.Value) > 1 && oddNumber.MatchString(n.Value):
		return errorAt(n.Line, "%.40q could be a number or text: write a plain number, or put it in quotes", n.Value)
	case n.Tag == "!!float" && jsontext.Value(digits).IsValid():
		n.Tag, n.Value = "!!str", numberMark+digits
	case n.Tag == "!!timestamp" || n.Tag == "!!merge":
		n.Tag = "!!str"
	}
	return nil
}

// isHuge reports whether the library took a number for text because of its size.
func isHuge(digits string) bool {
	_, err := strconv.ParseFloat(digits, 64)
	return errors.Is(err, strconv.ErrRange) || otherBase.MatchString(digits)
}

func isBlank(n *yaml.Node) bool { return n.Tag == "!!null" && n.Style == 0 && n.Value == "" }
