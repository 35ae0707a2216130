package schema

import (
	"regexp"
	"strings"
)

var asideName = regexp.MustCompile(`^(?:[xX][-_]|[._$])`)

// IsAside knows the usual ways to mark a name as the user's own.
func IsAside(name string) bool { return asideName.MatchString(name) }

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// NearMiss reports whether an unknown name was probably meant as right. One that only
// adds a word to it was not, since that is how servers name their new fields.
func NearMiss(name, right string) bool {
	if IsAside(name) {
		return false
	}
	typed, meant := stem(name), stem(right)
	return typed == meant || len(right) > 3 && withinATypo(typed, meant) || shortens(typed, meant)
}

func stem(name string) string {
	return strings.TrimSuffix(separators.Replace(strings.ToLower(name)), "s")
}

// shortens allows "prereq" for "prerequisite", and with another last letter, "fallthru".
func shortens(typed, meant string) bool {
	return len(typed) >= 6 && len(typed) < len(meant) && strings.HasPrefix(meant, typed[:max(len(typed)-1, 6)])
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
