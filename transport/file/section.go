package file

import (
	"fmt"
	"regexp"
	"strings"
)

const (
	flags      = "flags"
	flagValues = "flagValues"
	segments   = "segments"
)

// asideName matches the usual ways to mark a name as the user's own.
var asideName = regexp.MustCompile(`^(?:[xX][-_]|[._$])`)

// sectionNamed ignores case, as the official SDK does. It returns "" for a name
// of the user's own, but refuses a near miss, whose flags would be left out.
func sectionNamed(name string) (string, error) {
	for _, section := range []string{flags, flagValues, segments} {
		if strings.EqualFold(name, section) {
			return section, nil
		}
		if nearMiss(name, section) {
			return "", fmt.Errorf("the section %q should be spelt %q", name, section)
		}
	}
	return "", nil
}
