package file

import (
	"fmt"
	"strings"

	"github.com/flagpipe/flagpipe/internal/schema"
)

const (
	flags      = "flags"
	flagValues = "flagValues"
	segments   = "segments"
)

// sectionNamed ignores case, as the official SDK does. It returns "" for a name
// of the user's own, but refuses a near miss, whose flags would be left out.
func sectionNamed(name string) (string, error) {
	for _, section := range []string{flags, flagValues, segments} {
		if strings.EqualFold(name, section) {
			return section, nil
		}
		if schema.NearMiss(name, section) {
			return "", fmt.Errorf("the section %q should be spelt %q", name, section)
		}
	}
	return "", nil
}
