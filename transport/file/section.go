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

// asideName matches the usual ways to mark a top-level name as the user's own.
var asideName = regexp.MustCompile(`^(?:[xX][-_]|[._$])`)

// sectionNamed ignores case, as the official SDK does. It returns "" for a name
// of the user's own, but refuses a near miss, whose flags would be left out.
func sectionNamed(name string) (string, error) {
	stem := func(s string) string {
		return strings.TrimSuffix(strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(s)), "s")
	}
	for _, section := range []string{flags, flagValues, segments} {
		if strings.EqualFold(name, section) {
			return section, nil
		}
		if !asideName.MatchString(name) && withinATypo(stem(name), stem(section)) {
			return "", fmt.Errorf("the section %q should be spelt %q", name, section)
		}
	}
	return "", nil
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
