package keyfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flagpipe/flagpipe/internal/filewatch"
)

var lineBreak = regexp.MustCompile(`\r\n?|\n`)

// hostedKey is the form of the keys that LaunchDarkly issues.
var hostedKey = regexp.MustCompile(`^sdk-[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// keysIn returns one key for each line that is not blank or a comment. The keys
// held so far help it to recognize a save that stopped in the middle of a line.
// No error quotes the file or its path, which may be a key pasted in the wrong place.
func keysIn(file filewatch.State, held []string) (keys []string, err error) {
	if file.Err != nil {
		return nil, errors.Unwrap(file.Err) // the cause, without the path
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file.Contents[0])
	if err != nil {
		return nil, err
	}
	lines := lineBreak.Split(string(text), -1)
	for i, line := range lines {
		switch key := strings.TrimSpace(line); {
		case key == "" || strings.HasPrefix(key, "#"):
		case setsVariable(key):
			return nil, fmt.Errorf("line %d is not a key, but sets a variable: write the key alone, with no name or = before it", i+1)
		case notAKey.MatchString(key):
			return nil, fmt.Errorf("line %d is not a key: write each alone on a line, with no name, quotes, spaces or punctuation", i+1)
		case i == len(lines)-1 && cutShort(key, held):
			return nil, fmt.Errorf("line %d looks half-saved: if the key is whole, end it with a line break", i+1)
		default:
			keys = union(keys, []string{key})
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no key")
	}
	return keys, nil
}

// notAKey matches what is clearly more or less than a key. A relay's own keys may have
// any form, so it cannot list what a key is made of.
var notAKey = regexp.MustCompile(strings.Join([]string{
	`[^!-~]|["'` + "`]",                          // a space, a quote, or anything but ASCII
	`[^\w.+/~-]sdk-|sdk-[\w-]+[,;:|#)>\]}\\]`,    // one of LaunchDarkly's, with a label or punctuation
	`^\$[({]?[A-Z_][A-Z\d_]*[)}]?$|^<.*>$|^\{\{`, // a placeholder that was not filled in
}, "|"))

// setsVariable reports whether line is NAME=value, or NAME= with no value. A key in
// base64 may end with = too, but is long and has letters of both cases.
func setsVariable(line string) bool {
	name, value, found := strings.Cut(line, "=")
	if !found || value != "" {
		return strings.Trim(value, "=") != ""
	}
	return len(name) < 15 || name == strings.ToUpper(name) || name == strings.ToLower(name)
}

// cutShort reports whether text is the start of a key that is held, or of
// another that LaunchDarkly might issue in its place.
func cutShort(text string, held []string) (cut bool) {
	for _, key := range held {
		if key == text {
			return false
		}
		cut = cut || len(text) < len(key) && (strings.HasPrefix(key, text) || hostedKey.MatchString(text+key[len(text):]))
	}
	return cut
}
