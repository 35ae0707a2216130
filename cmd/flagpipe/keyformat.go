package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxKeyFileSize = 16 << 10

// hostedKey is the form of the keys that LaunchDarkly issues.
var hostedKey = regexp.MustCompile(`^sdk-[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// keyFileContent is a key file at one moment. No error of it quotes the file, or
// its path, which may be a key that was pasted in the wrong place.
type keyFileContent struct {
	text     string
	modified time.Time
	err      error
}

func readKeyFile(path string) (content keyFileContent) {
	var saved []byte
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case !info.Mode().IsRegular(): // opening a pipe could block for good
		err = errors.New("it is not a regular file")
	case info.Size() > maxKeyFileSize:
		err = fmt.Errorf("it is larger than the limit of %d bytes", maxKeyFileSize)
	default:
		content.modified = info.ModTime()
		saved, err = os.ReadFile(path) //nolint:gosec // reading the user's path is the purpose
	}
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	if err == nil {
		content.text, _, err = transform.String(unicode.BOMOverride(transform.Nop), string(saved))
	}
	content.err = err
	return content
}

func (c keyFileContent) same(other keyFileContent) bool {
	return c.text == other.text && errorText(c.err) == errorText(other.err)
}

// keys returns one key for each line that is not blank or a comment. The keys
// held so far help it to recognize a save that stopped in the middle of a line.
func (c keyFileContent) keys(held []string) (keys []string, err error) {
	if c.err != nil {
		return nil, c.err
	}
	lines := strings.Split(c.text, "\n")
	for i, line := range lines {
		switch key := strings.TrimSpace(line); {
		case key == "" || strings.HasPrefix(key, "#"):
		case strings.HasPrefix(key, "LD_SDK_KEY=") || strings.ContainsFunc(key, notInKey):
			return nil, fmt.Errorf("line %d is not a key: write each alone on a line, with no name, quotes or spaces", i+1)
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

func notInKey(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }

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
