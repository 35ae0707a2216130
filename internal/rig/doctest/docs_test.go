package doctest

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("../../..")

	sample  = regexp.MustCompile("(?s)```go\n(.*?)```")
	fenced  = regexp.MustCompile("(?s)```.*?```")
	comment = regexp.MustCompile(`(^|\s)//.*`)
	link    = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	mark    = regexp.MustCompile(`[^a-z0-9 -]`)
)

// files returns the text of each file with the extension, by its path.
func files(t *testing.T, extension string) map[string]string {
	texts := map[string]string{}
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path.Ext(name) != extension {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		texts[name] = string(text)
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

func linesOfCode(code string) (lines []string) {
	for line := range strings.Lines(code) {
		if words := strings.Fields(comment.ReplaceAllString(line, "")); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return lines
}

// hasInOrder lets a sample leave lines out, such as the checks of errors.
func hasInOrder(program, sample []string) bool {
	for _, line := range sample {
		at := slices.Index(program, line)
		if at < 0 {
			return false
		}
		program = program[at+1:]
	}
	return true
}

func TestEachSampleCompiles(t *testing.T) {
	var programs [][]string
	for _, code := range files(t, ".go") {
		programs = append(programs, linesOfCode(code))
	}
	for name, page := range files(t, ".md") {
		for _, match := range sample.FindAllStringSubmatch(page, -1) {
			lines := linesOfCode(match[1])
			found := slices.ContainsFunc(programs, func(program []string) bool { return hasInOrder(program, lines) })
			assert.True(t, found, "%s has a sample that is in no Go file:\n%s", name, match[1])
		}
	}
}

func TestEachLinkLeadsSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			_, err := fs.Stat(repository, target)
			if assert.NoError(t, err, name) && anchor != "" {
				assert.Contains(t, anchors(pages[target]), anchor, "%s links to %s", name, match[1])
			}
		}
	}
}

func anchors(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(mark.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestEachAlertLinksToItsSectionOfTheRunbook(t *testing.T) {
	rules := files(t, ".yaml")["deploy/alerts.yaml"]
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	require.NotEmpty(t, alerts)
	sections := anchors(files(t, ".md")["docs/runbook.md"])
	for _, alert := range alerts {
		anchor := strings.ToLower(alert[1])
		assert.Contains(t, rules, "runbook: docs/runbook.md#"+anchor+"\n")
		assert.Contains(t, sections, anchor)
	}
}
