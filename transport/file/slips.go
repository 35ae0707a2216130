package file

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// This file names the usual slips in a file that was typed or pasted.

const (
	noBreakSpace  = "\u00a0"
	noBreakAdvice = "replace the no-break space with a plain one"
)

var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`^ *\t\s*[^\s#]`), "indent with spaces, not tabs"},
	{regexp.MustCompile("^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`^\s*//`), "// starts no comment: YAML has #, and JSON none"},
	{regexp.MustCompile(`(^ *|:)` + noBreakSpace), noBreakAdvice},
}

// yamlError prefers a slip on or before the line where the parser gave up, since
// for these its own message names no cause.
func yamlError(err error, text []byte) error {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok || load.Mark.Line <= 0 {
		return fmt.Errorf("not valid YAML: %w", err)
	}
	lines := strings.Split(string(text), "\n")
	const lookBack = 3 // further away, a match is more likely part of some text
	for number := max(load.Mark.Line-lookBack, 1); number <= min(load.Mark.Line, len(lines)); number++ {
		for _, slip := range slips {
			if slip.pattern.MatchString(lines[number-1]) {
				return errorAt(number, "not valid YAML: "+slip.advice)
			}
		}
	}
	return errorAt(load.Mark.Line, "not valid YAML: "+load.Message)
}

// checkIndented refuses an empty section that is followed by a name of the
// user's own: that is likely its member, which would silently be left out.
func checkIndented(top []pair) error {
	if len(top) < 2 || !isBlank(top[0].value) {
		return nil
	}
	empty, _ := sectionNamed(top[0].key, 0)
	if next, _ := sectionNamed(top[1].key, 0); empty == "" || next != "" {
		return nil
	}
	return errorAt(top[1].line, fmt.Sprintf("%.80q is not indented under the empty %q", top[1].key, empty))
}

// withinATypo allows one letter added, dropped or changed, or two swapped.
func withinATypo(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
